// before: int32 -> narrowed to 8 or 16 bits -> widened to int32 for the next node
// after:  int32
//
// The compiler would merge the two conversions into one through FP16. It also forgets the sign of an int8 that it has
// moved, unless that is dequantised.
#include "passes/guards/rules.h"
#include "program/arithmetic.h"
#include "program/movement.h"
#include "program/storage.h"

namespace hexglass {
namespace {

std::optional<Value> operand_of(const std::optional<Value>& x, OpType op_type) {
  const Op* op = x ? before_reshapes(*x).made_by(op_type) : nullptr;
  return op != nullptr ? std::optional(x->builder().value(op->inputs[0])) : std::nullopt;
}

// The int32 that `narrowed` has turned into `stored`, as a widening of that would give it.
std::optional<Value> wide_source(Value stored) {
  const bool is_byte = element_size(stored.type()) == 1;
  if (!is_small_integer(stored.type()) || stored.tensor().encoding != plain_storage(stored.type(), {}).encoding)
    return {};
  const std::optional<Value> source = operand_of(is_byte ? stored : operand_of(stored, OpType::Quantize), OpType::Cast);
  if (!source || source->type() != ElementType::int32) return {};
  if (is_byte) return source;
  // A model's own Quantize saturates.
  const Op* wrapping = before_reshapes(*source).made_by(OpType::ElementWiseMod);
  const std::optional<Constant> modulus =
      wrapping != nullptr ? stored.builder().value(wrapping->inputs[1]).constant() : std::nullopt;
  return modulus && modulus->scalar() == UINT16_MAX + 1 ? source : std::nullopt;
}

}  // namespace

void keep_integers_wide(Program& program, PassContext& context) {
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
    if (op.type != OpType::Cast || y.type() != ElementType::int32) return {};
    const Value stored = operand_of(x, OpType::Dequantize).value_or(x);
    if (const std::optional<Value> source = wide_source(stored); source && builder.guard("small_integer_round_trip"))
      return {reshape(*source, y.shape())};
    if (x.type() != ElementType::int8 || builder.producer(before_reshapes(x).id()) == nullptr ||
        !builder.guard("int8_sign"))
      return {};
    return {convert(builder.emit(OpType::Dequantize, {x}, {ElementType::float32, x.shape()}), y.type())};
  });
}

}  // namespace hexglass
