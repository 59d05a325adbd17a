// before: FullyConnected -> Reshape -> Add(a constant for each column)
// after:  FullyConnected(with that in its bias) -> Reshape
#include <algorithm>

#include "passes/speed/rules.h"

namespace hexglass {
namespace {

std::optional<Value> with_bias(Rewriter& rewriter, Value x, Value addend) {
  const std::optional<Op> op = rewriter.sole_source(x);
  if (!op || x.rank() == 0 || (addend.size() != 1 && x.dim(-1) != addend.size())) return {};
  std::vector<Value> inputs = rewriter.inputs_of(*op);
  if (op->type == OpType::Reshape) {
    const std::optional<Value> inner = with_bias(rewriter, inputs[0], addend);
    return inner ? std::optional(rewriter.again(*op, {*inner})) : std::nullopt;
  }
  if (op->type != OpType::FullyConnected && op->type != OpType::Conv2d && op->type != OpType::DepthWiseConv2d)
    return {};
  if (inputs.size() > 2 && !inputs[2].constant()) return {};
  std::vector<double> bias = addend.constant().value().numbers();
  bias.resize(x.dim(-1), bias[0]);
  if (inputs.size() > 2) std::ranges::transform(bias, inputs[2].constant()->numbers(), bias.begin(), std::plus());
  if (std::ranges::any_of(bias, [](double number) { return !(std::abs(number) < kLargestHalf); })) return {};
  return rewriter.again(*op, {inputs[0], inputs[1], rewriter.constant(Constant::of({x.type(), {x.dim(-1)}}, bias))});
}

}  // namespace

std::optional<Value> fold_biases(Rewriter& rewriter, const Op& op) {
  if (op.type != OpType::ElementWiseAdd || !is_float(rewriter.output(op).type())) return {};
  Value x = rewriter.input(op, 0), addend = rewriter.input(op, 1);
  if (x.constant()) std::swap(x, addend);
  if (!addend.constant() || (addend.size() != 1 && addend.dim(-1) != addend.size())) return {};
  // An epsilon would be lost beside a bias.
  constexpr double kSmallestShift = 1.0 / 64;
  if (addend.size() == 1 && x.size() > 1 && !(std::abs(addend.constant()->numbers()[0]) >= kSmallestShift)) return {};
  return x.shape() == rewriter.output(op).shape() ? with_bias(rewriter, x, addend) : std::nullopt;
}

}  // namespace hexglass
