// before: FullyConnected -> Reshape -> Multiply(a constant for each column)
// after:  FullyConnected(with that in its weights and bias) -> Reshape
#include <algorithm>

#include "passes/range/weight_sizes.h"
#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {
namespace {

// Weights that shrink below FP16's normal numbers lose digits, which a product with the gain would have kept.
bool keeps_digits(Value weights, const std::vector<double>& gains) {
  constexpr double kLeastTypicalWeight = 0x1p-16;
  double squares = 0, largest = 0;
  for (const double gain : gains) {
    squares += gain * gain;
    largest = std::max(largest, std::abs(gain));
  }
  const WeightSizes sizes = sizes_of(weights.constant().value());
  return sizes.typical * std::sqrt(squares / static_cast<double>(gains.size())) >= kLeastTypicalWeight &&
         sizes.largest() * largest < kLargestHalf;
}

std::optional<Value> with_gains(Rewriter& rewriter, Value x, const std::vector<double>& gains) {
  const std::optional<Op> op = rewriter.sole_source(x);
  if (!op || x.rank() == 0 || x.dim(-1) != std::ssize(gains)) return {};
  std::vector<Value> inputs = rewriter.inputs_of(*op);
  if (op->type == OpType::Reshape) {
    const std::optional<Value> inner = with_gains(rewriter, inputs[0], gains);
    return inner ? std::optional(rewriter.again(*op, {*inner})) : std::nullopt;
  }
  if (!is_one_of(op->type, {OpType::FullyConnected, OpType::Conv2d, OpType::DepthWiseConv2d}) ||
      !std::all_of(inputs.begin() + 1, inputs.end(), can_be_rearranged) || !keeps_digits(inputs[1], gains))
    return {};
  inputs[1] = scaled_weights(inputs[1], weight_axis(*op, inputs[1].rank()).value(), gains);
  if (inputs.size() > 2) {
    inputs[2] = scaled_weights(inputs[2], 0, gains);
    if (!(sizes_of(inputs[2].constant().value()).largest() < kLargestHalf)) return {};
  }
  return rewriter.again(*op, inputs);
}

}  // namespace

std::optional<Value> fold_gains(Rewriter& rewriter, const Op& op) {
  if (op.type != OpType::ElementWiseMultiply || !is_float(rewriter.output(op).type())) return {};
  Value x = rewriter.input(op, 0), gains = rewriter.input(op, 1);
  if (x.constant()) std::swap(x, gains);
  if (!gains.constant() || gains.size() == 1 || gains.dim(-1) != gains.size()) return {};
  return x.shape() == rewriter.output(op).shape() ? with_gains(rewriter, x, gains.constant()->numbers()) : std::nullopt;
}

}  // namespace hexglass
