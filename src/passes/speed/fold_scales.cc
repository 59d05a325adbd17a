// before: FullyConnected -> Transpose -> MatMul -> Divide by 8
// after:  FullyConnected(weights / 8) -> Transpose -> MatMul
//
// Quantised tensors keep their integers, and only their scales change.
#include <algorithm>

#include "passes/speed/rules.h"
#include "passes/speed/weights.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

TensorType with_scale(TensorType tensor, double factor) {
  if (tensor.encoding) {
    for (float& scale : tensor.encoding->scales) scale *= static_cast<float>(factor);
  }
  return tensor;
}

Value scaled_constant(Value x, double factor) {
  if (!x.encoding()) return scaled_weights(x, 0, {factor});
  return x.builder().constant(x.constant().value(), with_scale(x.tensor(), factor).encoding);
}

bool can_be_scaled(Value x) { return x.constant() && x.constant()->stored_form() == nullptr; }

bool computes(const Op& op) {
  return op.type == OpType::FullyConnected || op.type == OpType::Conv2d || op.type == OpType::DepthWiseConv2d ||
         op.type == OpType::MatMul;
}

// A quantised `x` is clipped to its range, which a wider `result` would no longer show.
bool hides_clipping(Value x, double factor, const TensorType& result) {
  if (!x.encoding()) return false;
  const TensorType own = with_scale(x.tensor(), factor);
  const RealRange inner = real_range(own), outer = real_range(result);
  const double slack = (element_size(result.type) == 1 ? 1 : 16) * step_of(own);
  return outer.low < inner.low - slack || outer.high > inner.high + slack;
}

// `x` times `factor`, as a `result`.
std::optional<Value> scaled(Rewriter& rewriter, Value x, double factor, const TensorType& result) {
  const std::optional<Op> op = rewriter.sole_source(x);
  if (hides_clipping(x, factor, result)) return {};
  if (!op || (!computes(*op) && result != with_scale(x.tensor(), factor))) return {};
  std::vector<Value> inputs = rewriter.inputs_of(*op);
  if (op->type == OpType::MatMul || op->type == OpType::Reshape || op->type == OpType::Transpose) {
    for (Value& input : inputs) {
      const std::optional<Value> inner = scaled(rewriter, input, factor, with_scale(input.tensor(), factor));
      if (!inner) continue;
      input = *inner;
      return rewriter.again(*op, inputs, result);
    }
    return {};
  }
  if (!computes(*op) || !std::all_of(inputs.begin() + 1, inputs.end(), can_be_scaled)) return {};
  for (Value& constant : std::span(inputs).subspan(1)) constant = scaled_constant(constant, factor);
  return rewriter.again(*op, inputs, result);
}

}  // namespace

std::optional<Value> fold_scales(Rewriter& rewriter, const Op& op) {
  // A smaller factor would push weights below what FP16 holds well, and a larger one the sums beyond its range.
  constexpr double kSmallestFactor = 1.0 / 32;
  const std::optional<ScaledValue> found = as_scaling(rewriter, op);
  if (!found || !(found->factor >= kSmallestFactor && found->factor <= 1)) return {};
  return scaled(rewriter, found->operand, found->factor, rewriter.output(op).tensor());
}

}  // namespace hexglass
