#include "base/digest.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace hexglass {

Digest digest_of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

std::string hexadecimal(const Digest& digest) { return fmt::format("{:016x}{:016x}", digest[0], digest[1]); }

}  // namespace hexglass
