// before: Conv2d(1 by 1) -> PoolAvg2d(stride 2)          PoolAvg2d(stride 1) -> Conv2d(1 by 1, fewer channels)
// after:  PoolAvg2d(stride 2) -> Conv2d(1 by 1)          Conv2d(1 by 1, fewer channels) -> PoolAvg2d(stride 1)
//
// Both are linear, so whichever shrinks the image can go first.
#include "passes/speed/rules.h"

namespace hexglass {
namespace {

Shape with_channels(Value image, int64_t channels) { return {image.dim(0), image.dim(1), image.dim(2), channels}; }

std::optional<Value> pool_first(Rewriter& rewriter, const Op& pool) {
  const std::optional<Op> convolution = rewriter.sole_source(rewriter.input(pool, 0));
  // Padding would count as zero after the bias, but not before it.
  if (!convolution || !is_pointwise(rewriter, *convolution) || pool.integers("pad_amount") != Shape(4, 0)) return {};
  if (element_count(pool.integers("stride")) == 1) return {};
  std::vector<Value> inputs = rewriter.inputs_of(*convolution);
  const Value y = rewriter.output(pool);
  inputs[0] = rewriter.again(pool, {inputs[0]}, TensorType{y.type(), with_channels(y, inputs[0].dim(3))});
  return rewriter.again(*convolution, inputs, y.tensor());
}

std::optional<Value> convolution_first(Rewriter& rewriter, const Op& convolution) {
  const std::vector<Value> inputs = rewriter.inputs_of(convolution);
  // The map that corrects the divisor at the edges.
  std::optional<Op> edges = rewriter.sole_source(inputs[0], OpType::ElementWiseMultiply);
  if (edges &&
      !(rewriter.input(*edges, 1).constant() && padded_to_rank(rewriter.input(*edges, 1).shape(), 1).back() == 1))
    return {};
  const std::optional<Op> pool = rewriter.sole_source(edges ? rewriter.input(*edges, 0) : inputs[0], OpType::PoolAvg2d);
  const Value y = rewriter.output(convolution);
  // With few channels, a padded pool has faults of its own.
  constexpr int64_t kFewestChannels = 8;
  if (!pool || rewriter.input(*pool, 0).shape() != inputs[0].shape() ||
      rewriter.output(*pool).shape() != inputs[0].shape() || y.dim(3) * 2 > inputs[0].dim(3) ||
      y.dim(3) < kFewestChannels)
    return {};
  Value result = rewriter.again(convolution, {rewriter.input(*pool, 0), inputs[1]});
  result = rewriter.again(*pool, {result}, y.tensor());
  if (edges) result = rewriter.again(*edges, {result, rewriter.input(*edges, 1)}, y.tensor());
  return inputs.size() > 2 ? result + inputs[2] : result;
}

}  // namespace

std::optional<Value> order_pools(Rewriter& rewriter, const Op& op) {
  if (!is_float(rewriter.output(op).type())) return {};
  if (op.type == OpType::PoolAvg2d) return pool_first(rewriter, op);
  return is_pointwise(rewriter, op) ? convolution_first(rewriter, op) : std::nullopt;
}

}  // namespace hexglass
