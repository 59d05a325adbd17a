// before: Add(float32, float32)
// after:  Cast -> Add(16 bits, 16 bits) -> Cast
//
// The Casts between two such ops cancel, and an op that HTP lacks in the narrow type stays as it is.
#include <algorithm>

#include "passes/transforms.h"
#include "program/arithmetic.h"

namespace hexglass {
namespace {

Value in_narrow_type(Value x, ElementType type) {
  Builder& builder = x.builder();
  if (const std::optional<Constant>& constant = x.constant()) {
    if (type == ElementType::bfloat16) return builder.constant(constant->converted(type));
    return tabulated(x, type, [](double number) { return std::clamp(number, -kLargestHalf, kLargestHalf); });
  }
  const Op* widening = x.made_by(OpType::Cast);
  if (widening != nullptr && builder.value(widening->inputs[0]).type() == type)
    return builder.value(widening->inputs[0]);
  return builder.emit(OpType::Cast, {x}, {type, x.shape()});
}

std::vector<Value> narrowed_op(Builder& builder, const Op& op, ElementType type) {
  const auto is_float32 = [](Value x) { return x.type() == ElementType::float32; };
  std::vector<Value> inputs = builder.inputs_of(op);
  // These two take a float32 as it is, with all its digits.
  if (op.type == OpType::Cast || op.type == OpType::Quantize || op.outputs.size() > 1 ||
      std::ranges::none_of(inputs, is_float32))
    return {};
  for (Value& x : inputs) x = is_float32(x) ? in_narrow_type(x, type) : x;
  const Value y = builder.value(op.outputs[0]);
  if (!is_float32(y)) return {builder.emit(op.type, inputs, y.tensor(), op.params)};
  return {builder.emit(OpType::Cast, {builder.emit(op.type, inputs, {type, y.shape()}, op.params)}, y.tensor())};
}

}  // namespace

void use_bfloat16(Program& program, PassContext& context) {
  apply_rule(program, context,
             [](Builder& builder, const Op& op) { return narrowed_op(builder, op, ElementType::bfloat16); });
}

void use_float16(Program& program, PassContext& context) {
  apply_rule(program, context,
             [](Builder& builder, const Op& op) { return narrowed_op(builder, op, ElementType::float16); });
}

}  // namespace hexglass
