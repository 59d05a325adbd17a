// before: ReduceMean -> Subtract -> Multiply -> ReduceMean -> Add -> SquareRoot -> Divide -> Multiply -> Add
// after:  LayerNorm
//
// For 16-bit tensors, where the roundings between the steps are too fine to matter. A float norm is fused earlier.
#include <algorithm>
#include <cmath>

#include "passes/speed/rules.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

std::vector<double> real_numbers(Value x) {
  const Encoding& encoding = x.encoding().value();
  std::vector<double> numbers = x.constant().value().numbers();
  for (double& number : numbers) number = (number - encoding.zero_points[0]) * encoding.scale();
  return numbers;
}

Value whole_steps(Builder& builder, std::vector<double> numbers, ElementType type, const Encoding& encoding) {
  for (double& number : numbers) number = std::nearbyint(number / encoding.scale()) + encoding.zero_points[0];
  return builder.constant(Constant::of({type, {std::ssize(numbers)}}, numbers), encoding);
}

double largest_size(const std::vector<double>& numbers) {
  return std::max(std::ranges::max(numbers), -std::ranges::min(numbers));
}

}  // namespace

std::optional<Value> fuse_quantized_norms(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  if (op.type != OpType::ElementWiseAdd || y.type() != ElementType::uint16 || y.rank() == 0) return {};
  enum Step : uint8_t { shift, gain, divide, root, epsilon, variance, square, centre, mean };
  std::vector<Op> steps = {op};
  for (const OpType op_type :
       {OpType::ElementWiseMultiply, OpType::ElementWiseDivide, OpType::ElementWiseSquareRoot, OpType::ElementWiseAdd,
        OpType::ReduceMean, OpType::ElementWiseMultiply, OpType::ElementWiseSubtract, OpType::ReduceMean}) {
    const size_t last = steps.size() - 1;
    const Value operand = rewriter.input(steps[last], last == divide || last == centre ? 1 : 0);
    if (operand.made_by(op_type) == nullptr || operand.type() != ElementType::uint16) return {};
    steps.push_back(*operand.made_by(op_type));
  }
  const Value x = rewriter.input(steps[mean], 0);
  const TensorId centred = steps[centre].outputs[0];
  const auto is_constant = [&](Step step, int64_t size) {
    const Value operand = rewriter.input(steps[step], 1);
    return operand.constant() && operand.size() == size && (size == 1 || operand.dim(-1) == size);
  };
  const Axes last_axis = {y.rank() - 1};
  if (steps[centre].inputs[0] != x.id() || steps[square].inputs[1] != centred || steps[divide].inputs[0] != centred ||
      x.shape() != y.shape() || steps[mean].integers("axes") != last_axis ||
      steps[variance].integers("axes") != last_axis || !is_constant(shift, y.dim(-1)) ||
      !is_constant(gain, y.dim(-1)) || !is_constant(epsilon, 1)) {
    return {};
  }

  // With outliers the squares get so coarse a step that rounding them is part of what the model computes.
  constexpr double kCoarsestSquares = 0.125;
  if (rewriter.output(steps[square]).encoding().value().scale() > kCoarsestSquares) return {};

  // One op cannot clip between its steps. Ranges that were calibrated together follow from each other and clip only
  // what calibration never saw, but others may be meant to.
  const auto range = [&](Step step) { return real_range(rewriter.output(steps[step]).tensor()); };
  const auto agrees = [](double a, double b) { return std::abs(a - b) <= 0.02 * std::max(a, b); };
  const double offset = real_numbers(rewriter.input(steps[epsilon], 1))[0];
  if (!agrees(range(square).high, std::pow(range(centre).largest_size(), 2)) ||
      !agrees(range(epsilon).high, range(variance).high + offset) ||
      !agrees(range(root).high, std::sqrt(range(epsilon).high))) {
    return {};
  }

  const std::vector<double> gains = real_numbers(rewriter.input(steps[gain], 1));
  const std::vector<double> shifts = real_numbers(rewriter.input(op, 1));
  const double gain_step = largest_size(gains) / INT16_MAX, shift_step = gain_step * x.encoding().value().scale();
  // A quantiser rounds a small epsilon to zero.
  const double least = std::max(offset, 1e-12);
  if (!(gain_step > 0 && largest_size(shifts) / shift_step < INT32_MAX)) return {};
  for (const Op& step : steps) rewriter.absorb(step);
  Builder& builder = rewriter;
  return builder.emit(OpType::LayerNorm,
                      {x, whole_steps(builder, gains, ElementType::uint16, Encoding::of(gain_step, 32768)),
                       whole_steps(builder, shifts, ElementType::int32, Encoding::of(shift_step, 0))},
                      y.tensor(), {{"axes", unsigned_list(last_axis)}, {"epsilon", static_cast<float>(least)}});
}

}  // namespace hexglass
