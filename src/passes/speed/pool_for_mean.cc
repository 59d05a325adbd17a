// before: [1, 28, 28, C] -> ReduceMean over the image
// after:  PoolAvg2d of 2 by 2 -> [1, 14, 14, C] -> PoolAvg2d over the image
// before: [1, 2, 3, C] -> ReduceMean or PoolAvg2d over the image
// after:  Pad -> [1, 4, 4, C] -> PoolAvg2d over the image -> Multiply by 16 / 6
//
// All of that is for up to 2,048 averages. Beyond them a pool with a stride can cost hundreds of times a ReduceMean.
#include <algorithm>

#include "passes/speed/rules.h"
#include "program/arithmetic.h"
#include "program/movement.h"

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

bool pools_whole_image(const Op& op, Value x) {
  return op.integers("filter_size") == Shape{x.dim(1), x.dim(2)} && op.integers("pad_amount") == Shape{0, 0, 0, 0};
}

// Scaled first, so that the sum stays in the range of the pixels.
Value mean_of_slices(Value x) {
  x = x * (1.0 / static_cast<double>(x.dim(1) * x.dim(2)));
  for (const int64_t axis : {1, 2}) {
    Value sum = slice(x, axis, 0, 1);
    for (int64_t line = 1; line < x.dim(axis); ++line) sum = sum + slice(x, axis, line, line + 1);
    x = sum;
  }
  return x;
}

}  // namespace

std::optional<Value> pool_for_mean(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kShortestSide = 4, kLongestSide = 16, kLongestHalved = 64, kMostAverages = 2048;
  const bool is_mean = op.type == OpType::ReduceMean;
  if (!is_mean && op.type != OpType::PoolAvg2d) return {};
  Value x = rewriter.input(op, 0);
  if (!is_float(x.type()) || x.rank() != 4 || x.dim(3) < kVectorLength) return {};
  if (rewriter.output(op).shape() != Shape{x.dim(0), 1, 1, x.dim(3)}) return {};
  if (!is_mean && !pools_whole_image(op, x)) return {};
  const int64_t pixels = x.dim(1) * x.dim(2), enough_pixels = kShortestSide * kShortestSide;
  // Over so few, either op can cost more than the rest of a network many times over.
  const bool has_few_pixels = pixels > 1 && pixels < enough_pixels && std::max(x.dim(1), x.dim(2)) <= kShortestSide;
  if (x.dim(0) * x.dim(3) > kMostAverages) {
    if (has_few_pixels) return mean_of_slices(x);
    if (is_mean || op.integers("stride") == Shape{1, 1}) return {};
    Op unstrided = op;
    unstrided.params["stride"] = unsigned_list({1, 1});
    return rewriter.again(unstrided, {x}, rewriter.output(op).tensor());
  }
  if (has_few_pixels) {
    for (const int64_t axis : {1, 2}) x = pad(x, axis, 0, kShortestSide - x.dim(axis), 0);
    return pooled(x, kShortestSide) * (static_cast<double>(enough_pixels) / static_cast<double>(pixels));
  }
  if (!is_mean || x.dim(1) != x.dim(2)) return {};
  while (x.dim(1) > kLongestSide && x.dim(1) % 2 == 0 && x.dim(1) <= kLongestHalved) x = pooled(x, 2);
  return x.dim(1) <= kLongestSide ? std::optional(pooled(x, x.dim(1))) : std::nullopt;
}

}  // namespace hexglass
