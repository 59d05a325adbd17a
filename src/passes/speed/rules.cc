#include "passes/speed/rules.h"

#include <algorithm>

namespace hexglass {

bool is_plain_convolution(Rewriter& rewriter, const Op& op) {
  const auto is_constant = [&](TensorId id) { return rewriter.value(id).constant().has_value(); };
  return op.type == OpType::Conv2d && std::get<uint32_t>(op.params.at("group")) == 1 &&
         std::ranges::all_of(std::span(op.inputs).subspan(1), is_constant);
}

bool is_pointwise(Rewriter& rewriter, const Op& op) {
  return is_plain_convolution(rewriter, op) && element_count(rewriter.input(op, 1).shape(), 0, 2) == 1 &&
         op.integers("stride") == Shape{1, 1} && op.integers("pad_amount") == Shape(4, 0);
}

bool is_activation(Rewriter& rewriter, const Op& op) {
  const auto is_scalar = [&](TensorId id) {
    const Value x = rewriter.value(id);
    return x.constant() && x.size() == 1;
  };
  return has_trait(op.type, kElementwise) && rewriter.input(op, 0).shape() == rewriter.output(op).shape() &&
         std::ranges::all_of(std::span(op.inputs).subspan(1), is_scalar);
}

const Op* nearest(OpType op_type, Value x, int reach) {
  const Op* op = x.builder().producer(x.id());
  if (op == nullptr || op->type == op_type) return op;
  if (reach == 0 || (!has_trait(op->type, kElementwise) && !has_trait(op->type, kRearranges))) return nullptr;
  for (const Value& operand : x.builder().inputs_of(*op)) {
    const Op* found = operand.size() == x.size() ? nearest(op_type, operand, reach - 1) : nullptr;
    if (found != nullptr) return found;
  }
  return nullptr;
}

std::optional<ScaledValue> as_scaling(Rewriter& rewriter, const Op& op) {
  const bool divides = op.type == OpType::ElementWiseDivide;
  if (!divides && op.type != OpType::ElementWiseMultiply) return {};
  Value x = rewriter.input(op, 0), constant = rewriter.input(op, 1);
  if (x.constant() && !divides) std::swap(x, constant);
  const Value y = rewriter.output(op);
  if (!constant.constant() || constant.size() != 1 || x.shape() != y.shape() || x.type() != y.type()) return {};
  if (!is_float(y.type()) && !y.encoding()) return {};
  const Encoding encoding = constant.encoding().value_or(Encoding::of(1, 0));
  const double number = (constant.constant()->numbers()[0] - encoding.zero_points[0]) * encoding.scale();
  return ScaledValue{x, divides ? 1 / number : number};
}

}  // namespace hexglass
