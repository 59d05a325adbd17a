#include "base/half.h"

namespace hexglass {

// Every ARM64 has vectors, so the compiler uses them for the caller's own loop.
int64_t to_halves_in_vectors(const std::byte* /*from*/, int64_t /*count*/, std::byte* /*to*/) { return 0; }

}  // namespace hexglass
