// before: [1, 224, 224, 3] -> Conv2d(7 by 7, stride 2)
// after:  SpaceToDepth -> [1, 112, 112, 12] -> Conv2d(4 by 4, stride 1)
//
// HTP multiplies 32 channels at a time, however few there are.
#include <algorithm>

#include "base/error.h"
#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {

std::optional<Value> space_to_depth(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kSmallestSide = 32;
  if (!is_plain_convolution(rewriter, op) || op.integers("dilation") != Shape{1, 1}) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value x = inputs[0], weights = inputs[1], y = rewriter.output(op);
  const Shape strides = op.integers("stride"), pads = op.integers("pad_amount");
  const int64_t block = strides[0], channels = x.dim(3), filters = y.dim(3);
  if (block != 2 || strides[1] != block || channels * block * block > kVectorLength || !can_be_rearranged(weights))
    return {};

  // Along each axis: the new kernel and padding, and how many zeros go before the old kernel.
  Shape kernel, before, after, lead;
  for (const int64_t axis : {0, 1}) {
    if (x.dim(axis + 1) % block != 0 || x.dim(axis + 1) < kSmallestSide || weights.dim(axis) < block) return {};
    before.push_back((pads[2 * axis] + block - 1) / block);
    lead.push_back(before[axis] * block - pads[2 * axis]);
    kernel.push_back((lead[axis] + weights.dim(axis) + block - 1) / block);
    after.push_back(y.dim(axis + 1) + kernel[axis] - 1 - before[axis] - x.dim(axis + 1) / block);
    if (after[axis] < 0 || std::max(before[axis], after[axis]) >= kernel[axis]) return {};
  }
  const auto source = [=, old = weights.shape()](int64_t run) -> std::optional<int64_t> {
    const int64_t within = run % (block * block), tap = run / (block * block);
    const int64_t row = tap / kernel[1] * block + within / block - lead[0];
    const int64_t column = tap % kernel[1] * block + within % block - lead[1];
    if (row < 0 || row >= old[0] || column < 0 || column >= old[1]) return std::nullopt;
    return (row * old[1] + column) * channels * filters;
  };
  const int64_t depth = channels * block * block;
  Builder& builder = rewriter;
  inputs[0] = builder.emit(OpType::SpaceToDepth, {x},
                           x.tensor().with_shape({x.dim(0), x.dim(1) / block, x.dim(2) / block, depth}),
                           {{"block_size", unsigned_list({block, block})}, {"mode", 0U}});
  inputs[1] = rearranged(weights, {kernel[0], kernel[1], depth, filters}, channels * filters,
                         fmt::format("blocks of {} after {} in {}", block, lead, weights.shape()), source);
  Params params = op.params;
  params["stride"] = unsigned_list({1, 1});
  params["pad_amount"] = unsigned_pairs(before, after);
  return builder.emit(op.type, inputs, y.tensor(), params);
}

}  // namespace hexglass
