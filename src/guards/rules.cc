#include "guards/rules.h"

#include <algorithm>

#include "guards/guards.h"
#include "program/link.h"
#include "rewrite/rewrite.h"

namespace hexglass {

void apply_guard(Program& program, const Accepts& accepts, const Rule& rule) {
  const auto give_up = [](const Op& op, std::span<const std::string_view> guards, const std::string& why) {
    throw GuardRefused(fmt::format("HTP's compiler gets its {} wrong, and the guard {} cannot be applied: {}", op.type,
                                   fmt::join(guards.first(std::min<size_t>(guards.size(), 1)), ""), why),
                       op.origin.nodes);
  };
  if (!apply_rule(program, accepts, rule, give_up)) return;
  // The compiler merges duplicates too, and some guards look for a tensor that is read twice.
  merge_duplicates(program, accepts);
  give_outputs_own_tensors(program);
}

const Op* source_of(Value x) {
  const Op* op = x.builder().producer(x.id());
  if (op == nullptr || op->type != "Cast" || !is_float(x.type())) return op;
  const Value before = x.builder().value(op->inputs[0]);
  return is_float(before.type()) ? source_of(before) : op;
}

const Op* source_of(Value x, std::string_view op_type) {
  const Op* op = source_of(x);
  return op != nullptr && op->type == op_type ? op : nullptr;
}

Value before_rearranging(Value x) {
  const Op* op = source_of(x);
  const bool rearranges = op != nullptr && (op->type == "Reshape" || op->type == "Transpose");
  return rearranges ? before_rearranging(x.builder().value(op->inputs[0])) : x;
}

bool reads_constant(Builder& builder, const Op& op) {
  return std::ranges::any_of(builder.inputs_of(op), [](Value input) { return input.constant().has_value(); });
}

Value shielded(Value x) {
  const Value one = x.builder().constant(Constant::filled({x.type(), {}}, 1),
                                         x.encoding() ? std::optional(Encoding::of(1, 0)) : std::nullopt);
  return x.builder().emit("ElementWiseMultiply", {x, one}, x.tensor());
}

}  // namespace hexglass
