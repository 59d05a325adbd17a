#include "rewrite/pass.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "program/link.h"

namespace hexglass {
namespace {

std::vector<Value> try_rule(Builder& builder, const Op& op, const Accepts& accepts, const Rule& rule,
                            const OnRefusal& on_refusal) {
  Program& program = builder.program();
  const size_t first_new = program.ops.size(), first_fired = program.guards.fired.size();
  builder.set_origin(op.origin.nodes);
  try {
    std::vector<Value> replacement = rule(builder, op);
    if (replacement.empty() && program.ops.size() == first_new) return {};
    if (!replacement.empty()) {
      for (const Op& added : std::span(program.ops).subspan(first_new)) {
        if (!accepts(program, added)) refuse("HTP refuses {}", describe(program, added));
      }
      return replacement;
    }
  } catch (const Unsupported& why) {
    if (on_refusal) on_refusal(op, std::span(program.guards.fired).subspan(first_fired), why.what());
  }
  builder.retract(first_new);
  program.guards.fired.resize(first_fired);
  return {};
}

}  // namespace

bool apply_rule(Program& program, const Accepts& accepts, const Rule& rule, const OnRefusal& on_refusal) {
  std::vector<TensorId> successor(program.tensors.size());
  std::iota(successor.begin(), successor.end(), 0);
  Builder builder(program);
  bool has_changed = false;
  for (Op& op : std::exchange(program.ops, {})) {
    for (TensorId& input : op.inputs) input = successor[input];
    const std::vector<Value> replacement = try_rule(builder, op, accepts, rule, on_refusal);
    for (size_t i = 0; i < replacement.size(); ++i) {
      const Tensor& old = program.tensors[op.outputs.at(i)];
      const Tensor& fresh = program.tensors[replacement[i].id()];
      if (static_cast<const TensorType&>(old) != fresh) {
        fail("a rewrite turned {} into {}", describe(program, op), format_as(fresh));
      }
      successor[op.outputs[i]] = replacement[i].id();
    }
    if (replacement.empty()) builder.append(std::move(op));
    has_changed = has_changed || !replacement.empty();
  }
  for (Port& output : program.outputs) output.tensor = successor[output.tensor];
  if (has_changed || program.tensors.size() > successor.size()) drop_unused(program);
  return has_changed;
}

}  // namespace hexglass
