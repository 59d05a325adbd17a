#include "passes/guards/rules.h"

#include <algorithm>

#include "passes/table.h"
#include "passes/transforms.h"
#include "program/link.h"

namespace hexglass {

void apply_guard(Program& program, PassContext& context, const Rule& rule) {
  const auto give_up = [](const Op& op, std::span<const std::string_view> guards, const std::string& why) {
    throw GuardRefused(fmt::format("HTP's compiler gets its {} wrong, and the guard {} cannot be applied: {}", op.type,
                                   fmt::join(guards.first(std::min<size_t>(guards.size(), 1)), ""), why),
                       op.origin.nodes);
  };
  if (!apply_rule(program, context, rule, give_up)) return;
  // The compiler merges duplicates too, and some guards look for a tensor that is read twice.
  merge_duplicates(program, context);
  give_outputs_own_tensors(program);
}

const Op* source_of(Value x) {
  const Op* op = x.builder().producer(x.id());
  if (op == nullptr || op->type != OpType::Cast || !is_float(x.type())) return op;
  const Value before = x.builder().value(op->inputs[0]);
  return is_float(before.type()) ? source_of(before) : op;
}

const Op* source_of(Value x, OpType op_type) {
  const Op* op = source_of(x);
  return op != nullptr && op->type == op_type ? op : nullptr;
}

Value before_rearranging(Value x) {
  const Op* op = source_of(x);
  const bool rearranges = op != nullptr && (op->type == OpType::Reshape || op->type == OpType::Transpose);
  return rearranges ? before_rearranging(x.builder().value(op->inputs[0])) : x;
}

bool reads_constant(Builder& builder, const Op& op) {
  return std::ranges::any_of(builder.inputs_of(op), [](Value input) { return input.constant().has_value(); });
}

const Op* source_before(Value x, std::initializer_list<OpType> passed) {
  const Op* op = x.builder().producer(x.id());
  while (op != nullptr && std::ranges::find(passed, op->type) != passed.end()) op = x.builder().producer(op->inputs[0]);
  return op;
}

Value one_like(Value x) {
  // A 16-bit product drops its lowest bits, which a factor of one step would leave 11 steps off.
  const double steps = x.encoding() && x.type() == ElementType::uint16 ? 32768 : 1;
  return x.builder().constant(Constant::filled({x.type(), {}}, steps),
                              x.encoding() ? std::optional(Encoding::of(1 / steps, 0)) : std::nullopt);
}

Value shielded(Value x) { return x.builder().emit(OpType::ElementWiseMultiply, {x, one_like(x)}, x.tensor()); }

Value fenced(Value x) {
  const Constant lowest = Constant::filled({x.type(), {}}, static_cast<double>(range_of(x.type()).low));
  return x.builder().emit(OpType::ElementWiseMaximum, {x, x.builder().constant(lowest, x.encoding())}, x.tensor());
}

}  // namespace hexglass
