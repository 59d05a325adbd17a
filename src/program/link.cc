#include "program/link.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "program/builder.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// Copies tensors from one program to another as they are first asked for.
class TensorMover {
 public:
  TensorMover(const Program& from, Program& to) : from_(from), to_(to), moved_(from.tensors.size(), kNotMoved) {}

  void identify(TensorId old_id, TensorId new_id) { moved_[old_id] = new_id; }

  TensorId operator()(TensorId old_id) {
    if (moved_[old_id] == kNotMoved) {
      moved_[old_id] = static_cast<TensorId>(to_.tensors.size());
      to_.tensors.push_back(from_.tensors[old_id]);
    }
    return moved_[old_id];
  }

  void append(Op op) {
    for (TensorId& id : op.inputs) id = (*this)(id);
    for (TensorId& id : op.outputs) id = (*this)(id);
    to_.ops.push_back(std::move(op));
  }

 private:
  static constexpr TensorId kNotMoved = -1;
  const Program& from_;
  Program& to_;
  std::vector<TensorId> moved_;
};

}  // namespace

Program link(const std::vector<const Program*>& fragments, const std::function<bool(const std::string&)>& is_wanted) {
  Program whole;
  std::unordered_map<std::string, TensorId> named;
  for (const Program* fragment : fragments) {
    whole.guards.disabled.insert(fragment->guards.disabled.begin(), fragment->guards.disabled.end());
    std::ranges::copy(fragment->guards.fired, std::back_inserter(whole.guards.fired));
    TensorMover move(*fragment, whole);
    for (const Port& input : fragment->inputs) {
      if (!named.contains(input.name)) {
        named[input.name] = move(input.tensor);
        whole.inputs.push_back({input.name, named[input.name], input.shape});
      }
      move.identify(input.tensor, named[input.name]);
    }
    for (const Op& op : fragment->ops) move.append(op);
    for (const Port& output : fragment->outputs) {
      named[output.name] = move(output.tensor);
      if (is_wanted(output.name)) whole.outputs.push_back({output.name, named[output.name], output.shape});
    }
  }
  return whole;
}

void drop_unused(Program& program) {
  std::vector<bool> needed(program.tensors.size());
  const auto is_needed = [&](TensorId id) -> bool { return needed[id]; };
  for (const Port& output : program.outputs) {
    needed[output.tensor] = true;
    if (output.continues) needed[program.inputs[output.continues->input].tensor] = true;
  }
  std::for_each(program.ops.rbegin(), program.ops.rend(), [&](const Op& op) {
    if (std::ranges::none_of(op.outputs, is_needed)) return;
    for (const TensorId input : op.inputs) needed[input] = true;
  });

  Program kept{.guards = std::move(program.guards),
               .sentinels = std::move(program.sentinels),
               .may_overflow = program.may_overflow};
  TensorMover move(program, kept);
  std::vector<size_t> new_positions;
  for (const Port& input : program.inputs) {
    new_positions.push_back(kept.inputs.size());
    if (needed[input.tensor]) kept.inputs.emplace_back(input).tensor = move(input.tensor);
  }
  for (Op& op : program.ops) {
    if (std::ranges::any_of(op.outputs, is_needed)) move.append(std::move(op));
  }
  for (const Port& output : program.outputs) {
    Port& port = kept.outputs.emplace_back(output);
    port.tensor = move(output.tensor);
    if (port.continues) port.continues->input = new_positions[port.continues->input];
  }
  program = std::move(kept);
}

void give_outputs_own_tensors(Program& program) {
  std::set<TensorId> unclaimed;
  for (const Op& op : program.ops) unclaimed.insert(op.outputs.begin(), op.outputs.end());
  Builder builder(program);
  for (Port& output : program.outputs) {
    if (unclaimed.erase(output.tensor) != 0) continue;
    const Value source = builder.value(output.tensor);
    builder.set_origin(source.tensor().origin.nodes);
    // Only Cast takes these.
    const bool wide = is_wide_integer(source.type());
    const Value from = wide ? cast(source, ElementType::int32) : source;
    output.tensor = builder.emit(wide ? OpType::Cast : OpType::Reshape, {from}, source.tensor()).id();
  }
}

}  // namespace hexglass
