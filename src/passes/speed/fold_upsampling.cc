// before: ResizeNearestNeighbor(twice the size) -> Conv2d(3 by 3)
// after:  TransposeConv2d(4 by 4, strides of 2), with the sums of the taps that meet the same pixel
//
// Each pixel of the result then has four taps, and not nine.
#include <cstring>

#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {
namespace {

constexpr int64_t kOldTaps = 3, kNewTaps = 4;

Value summed_taps(Value weights) {
  const int64_t size = weights.dim(2) * weights.dim(3);
  const auto fill = [size](const std::byte* from, std::byte* to) {
    auto* sums = reinterpret_cast<float*>(to);
    std::fill_n(sums, kNewTaps * kNewTaps * size, 0.0F);
    std::vector<float> tap(size);
    for (int64_t old = 0; old < kOldTaps * kOldTaps; ++old) {
      std::memcpy(tap.data(), from + old * size * sizeof(float), size * sizeof(float));
      for (int64_t copy = 0; copy < 4; ++copy) {
        float* sum = sums + ((2 + copy / 2 - old / kOldTaps) * kNewTaps + 2 + copy % 2 - old % kOldTaps) * size;
        for (int64_t i = 0; i < size; ++i) sum[i] += tap[i];
      }
    }
  };
  const Constant wide = weights.constant().value().converted(ElementType::float32);
  const TensorType result{ElementType::float32, {kNewTaps, kNewTaps, weights.dim(2), weights.dim(3)}};
  return weights.builder().constant(
      wide.derived(result, "sum taps for twice the size", fill).converted(weights.type()));
}

}  // namespace

std::optional<Value> fold_upsampling(Rewriter& rewriter, const Op& op) {
  // With fewer, fetching the larger kernel takes longer than the products that it saves.
  constexpr int64_t kFewestPixels = 192;
  if (!is_plain_convolution(rewriter, op) || op.integers("stride") != Shape{1, 1} ||
      op.integers("dilation") != Shape{1, 1} || op.integers("pad_amount") != Shape(4, 1))
    return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const std::optional<Op> resizing = rewriter.sole_source(inputs[0], OpType::ResizeNearestNeighbor);
  const Value weights = inputs[1];
  if (!resizing || !is_float(weights.type()) || !can_be_rearranged(weights) || weights.dim(0) != kOldTaps ||
      weights.dim(1) != kOldTaps)
    return {};
  const Value x = rewriter.input(*resizing, 0);
  if (2 * x.dim(1) != inputs[0].dim(1) || 2 * x.dim(2) != inputs[0].dim(2) || x.dim(1) * x.dim(2) < kFewestPixels ||
      std::min(x.dim(1), x.dim(2)) < kNewTaps)
    return {};
  inputs[0] = x;
  inputs[1] = summed_taps(weights);
  rewriter.absorb(*resizing);
  return rewriter.emit(OpType::TransposeConv2d, inputs, rewriter.output(op).tensor(),
                       {{"stride", unsigned_list({2, 2})},
                        {"pad_amount", unsigned_pairs({1, 1}, {1, 1})},
                        {"output_padding", unsigned_list({0, 0})},
                        {"group", 1U}});
}

}  // namespace hexglass
