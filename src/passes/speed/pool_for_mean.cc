// before: [1, 28, 28, C] -> ReduceMean over the image
// after:  PoolAvg2d of 2 by 2 -> [1, 14, 14, C] -> PoolAvg2d over the image
#include "passes/speed/rules.h"

namespace hexglass {
namespace {

Value pooled(Value x, int64_t side) {
  return x.builder().emit(OpType::PoolAvg2d, {x},
                          x.tensor().with_shape({x.dim(0), x.dim(1) / side, x.dim(2) / side, x.dim(3)}),
                          {{"filter_size", unsigned_list({side, side})},
                           {"stride", unsigned_list({side, side})},
                           {"pad_amount", unsigned_pairs({0, 0}, {0, 0})},
                           {"count_pad_for_edges", true},
                           {"rounding_mode", 0U}});
}

}  // namespace

std::optional<Value> pool_for_mean(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kLongestSide = 16, kLongestHalved = 64;
  if (op.type != OpType::ReduceMean || op.integers("axes") != Axes{1, 2}) return {};
  Value x = rewriter.input(op, 0);
  if (!is_float(x.type()) || x.rank() != 4 || x.dim(1) != x.dim(2) || x.dim(3) < kVectorLength) return {};
  while (x.dim(1) > kLongestSide && x.dim(1) % 2 == 0 && x.dim(1) <= kLongestHalved) x = pooled(x, 2);
  return x.dim(1) <= kLongestSide ? std::optional(pooled(x, x.dim(1))) : std::nullopt;
}

}  // namespace hexglass
