#include "passes/rule.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "program/link.h"

namespace hexglass {
namespace {

std::vector<Value> try_rule(Rewriter& builder, const Op& op, PassContext& context, const Rule& rule,
                            const OnRefusal& on_refusal) {
  Program& program = builder.program();
  const size_t first_new = program.ops.size(), first_fired = program.guards.fired.size();
  builder.start_on(op);
  try {
    std::vector<Value> replacement = rule(builder, op);
    if (replacement.empty() && program.ops.size() == first_new) return {};
    if (!replacement.empty()) {
      for (const Op& added : std::span(program.ops).subspan(first_new)) {
        if (!context.accepts(program, added)) refuse("HTP refuses {}", describe(program, added));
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

Rewriter::Rewriter(Program& program, const SpeedSettings& settings) : Builder(program), settings_(settings) {
  for (const Op& op : program.ops) {
    for (auto input = op.inputs.begin(); input != op.inputs.end(); ++input) {
      if (std::find(op.inputs.begin(), input, *input) == input) ++readers_[*input];
    }
  }
  for (const Port& output : program.outputs) ++readers_[output.tensor];
}

void Rewriter::start_on(const Op& op) {
  absorbed_ = op.origin.nodes;
  set_origin(absorbed_);
}

// A tensor within a replacement may have several, and counts as having two.
int Rewriter::readers(TensorId id) const { return readers_.contains(id) ? readers_.at(id) : 2; }

std::optional<Op> Rewriter::sole_source(Value x) const {
  const Op* op = producer(x.id());
  return op != nullptr && op->outputs.size() == 1 && readers(x.id()) == 1 ? std::optional(*op) : std::nullopt;
}

std::optional<Op> Rewriter::sole_source(Value x, OpType op_type) const {
  return x.made_by(op_type) != nullptr ? sole_source(x) : std::nullopt;
}

std::set<TensorId> Rewriter::read_only_for(const Op& op) const {
  std::set<TensorId> found;
  std::map<TensorId, int> met;
  for (std::vector<const Op*> open = {&op}; !open.empty();) {
    const std::set<TensorId> inputs(open.back()->inputs.begin(), open.back()->inputs.end());
    open.pop_back();
    for (const TensorId id : inputs) {
      if (++met[id] != readers(id)) continue;
      found.insert(id);
      const Op* source = producer(id);
      if (source != nullptr && source->type != OpType::FullyConnected &&
          std::ranges::all_of(source->outputs, [&](TensorId output) { return found.contains(output); }))
        open.push_back(source);
    }
  }
  return found;
}

std::vector<NodeId> Rewriter::origin_with(const Op& op) const {
  std::set<NodeId> nodes(absorbed_.begin(), absorbed_.end());
  nodes.insert(op.origin.nodes.begin(), op.origin.nodes.end());
  return {nodes.begin(), nodes.end()};
}

void Rewriter::absorb(const Op& op) {
  absorbed_ = origin_with(op);
  set_origin(absorbed_);
}

Value Rewriter::again(const Op& op, const std::vector<Value>& inputs, const std::optional<TensorType>& result) {
  set_origin(origin_with(op));
  const Value y = emit(op.type, inputs, result.value_or(output(op).tensor()), op.params);
  set_origin(absorbed_);
  return y;
}

bool apply_rule(Program& program, PassContext& context, const Rule& rule, const OnRefusal& on_refusal) {
  std::vector<TensorId> successor(program.tensors.size());
  std::iota(successor.begin(), successor.end(), 0);
  Rewriter builder(program, context.speed);
  bool has_changed = false;
  for (Op& op : std::exchange(program.ops, {})) {
    for (TensorId& input : op.inputs) input = successor[input];
    const std::vector<Value> replacement = try_rule(builder, op, context, rule, on_refusal);
    for (size_t i = 0; i < replacement.size(); ++i) {
      const Tensor& old = program.tensors[op.outputs.at(i)];
      const Tensor& fresh = program.tensors[replacement[i].id()];
      if (static_cast<const TensorType&>(old) != fresh) {
        fail("a rewrite turned {} into {}", describe(program, op), format_as(fresh));
      }
      builder.pass_readers(op.outputs[i], replacement[i].id());
      ++context.replacements;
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
