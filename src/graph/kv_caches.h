// The caches of a decoder that is built from GroupQueryAttention, which reads only their filled rows.
#pragma once

#include "graph/region.h"

namespace hexglass {

constexpr size_t kCacheAxis = 2;

struct KvCaches {
  // The input [batch, length] from which the attention learns how many rows are filled.
  std::string mask;
  // The names of each past and its present.
  std::vector<std::string> pasts, presents;
  // The length of all of them, where the model fixes it.
  std::optional<int64_t> fixed_length;
};

// Nothing unless only attentions read the pasts, and nothing reads the presents.
std::optional<KvCaches> find_kv_caches(const Region& region);

}  // namespace hexglass
