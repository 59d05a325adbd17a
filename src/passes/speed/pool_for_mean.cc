// before: ReduceMean over an image's height and width
// after:  PoolAvg2d with a window and a stride of that size
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> pool_for_mean(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kFewestChannels = 32, kLongestSide = 16;
  if (op.type != OpType::ReduceMean || op.integers("axes") != Axes{1, 2}) return {};
  const Value x = rewriter.input(op, 0);
  if (!is_float(x.type()) || x.rank() != 4 || x.dim(1) != x.dim(2) || x.dim(1) > kLongestSide ||
      x.dim(3) < kFewestChannels)
    return {};
  const Param side = unsigned_list({x.dim(1), x.dim(2)});
  return rewriter.emit(OpType::PoolAvg2d, {x}, rewriter.output(op).tensor(),
                       {{"filter_size", side},
                        {"stride", side},
                        {"pad_amount", unsigned_pairs({0, 0}, {0, 0})},
                        {"rounding_mode", 0U},
                        {"count_pad_for_edges", true}});
}

}  // namespace hexglass
