#include "base/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace hexglass {

Digest digest_of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

}  // namespace hexglass
