// before: Conv2d -> Transpose -> Relu -> Transpose -> Conv2d
// after:  Conv2d -> Relu -> Conv2d
//
// Each lowering puts Transposes, Reshapes and Casts around itself. Here neighbours cancel, those on constants fold, and
// a Transpose back to channels-first sinks below ops that work in either layout, until it meets its inverse.
#include <algorithm>
#include <numeric>

#include "passes/transforms.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// Builds a movement op anew where that merges it with its producer or folds it.
std::vector<Value> merge_with_producer(Builder& builder, const Op& op) {
  const Value x = builder.value(op.inputs[0]);
  const Value y = builder.value(op.outputs[0]);
  if (!x.constant() && x.made_by(op.type) == nullptr) return {};
  if (op.type == OpType::Reshape) return {reshape(x, y.shape())};
  if (op.type == OpType::Transpose) return {transpose(x, op.integers("perm"))};
  if (op.type == OpType::Cast && !y.encoding()) return {cast(x, y.type())};
  if (op.type == OpType::Convert && !x.constant()) {
    // A change of sign alone loses nothing, so one that is undone can go.
    const Value before = builder.value(x.made_by(OpType::Convert)->inputs[0]);
    const bool is_lossless = element_size(x.type()) == element_size(y.type()) && x.type() != y.type() &&
                             x.encoding().value().scales == y.encoding().value().scales;
    if (is_lossless && static_cast<const TensorType&>(before.tensor()) == y.tensor()) return {before};
  }
  return {};
}

bool was_channels_last(Value x, int64_t rank) {
  const Op* op = x.made_by(OpType::Transpose);
  return op != nullptr && rank >= 3 && op->integers("perm") == axis_move(rank, rank - 1, 1);
}

// The op's parameters for channels-last operands; nothing if it cannot work on those.
std::optional<Params> params_for_channels_last(const Op& op, int64_t rank) {
  const Axes new_axis = inverse(axis_move(rank, 1, rank - 1));
  Params params = op.params;
  if (op.type == OpType::Concat) {
    params["axis"] = unsigned_param(new_axis[std::get<uint32_t>(op.params.at("axis"))]);
  } else if (has_trait(op.type, kReduces)) {
    Axes axes = permuted(new_axis, op.integers("axes"));
    std::ranges::sort(axes);
    params["axes"] = unsigned_list(axes);
  } else if (!has_trait(op.type, kElementwise)) {
    return std::nullopt;
  }
  return params;
}

// Ops that work in either layout form groups through their tensors. For each op's first result, this gives how many
// more elements are transposed at the edges of its group if that works on channels last.
std::vector<int64_t> cost_of_sinking(const Program& program) {
  std::vector<TensorId> groups(program.tensors.size());
  std::iota(groups.begin(), groups.end(), 0);
  const auto group_of = [&](TensorId id) {
    while (groups[id] != id) id = groups[id] = groups[groups[id]];
    return id;
  };
  const auto rank_of = [&](TensorId id) { return std::ssize(program.tensors[id].shape); };
  std::vector<const Op*> producers(groups.size());
  std::vector<bool> is_member(groups.size()), has_both_layouts(groups.size());
  for (const Op& op : program.ops) {
    const TensorId y = op.outputs[0];
    for (const TensorId id : op.outputs) producers[id] = &op;
    if (op.type == OpType::Transpose && op.integers("perm") == axis_move(rank_of(y), 1, rank_of(y) - 1))
      has_both_layouts[op.inputs[0]] = true;
    is_member[y] = rank_of(y) >= 3 && params_for_channels_last(op, rank_of(y));
    for (const TensorId id : op.inputs) {
      if (is_member[y] && is_member[id] && rank_of(id) == rank_of(y)) groups[group_of(id)] = group_of(y);
    }
  }
  // By group and tensor: whether what lies beyond that edge has or wants channels last, or first.
  std::set<std::tuple<TensorId, TensorId, bool>> edges;
  const auto add_edge = [&](TensorId member, TensorId id, const Op* beyond, const Axes& to_cancel) {
    const bool is_transpose = beyond != nullptr && beyond->type == OpType::Transpose;
    // Any other Transpose merges with ours.
    if (!is_transpose || beyond->integers("perm") == to_cancel) edges.emplace(group_of(member), id, is_transpose);
  };
  for (const Op& op : program.ops) {
    const TensorId y = op.outputs[0];
    for (const TensorId id : op.inputs) {
      if (program.tensors[id].constant || group_of(id) == group_of(y)) continue;
      const bool is_transposed = producers[id] != nullptr && producers[id]->type == OpType::Transpose;
      if (is_member[y] && (is_transposed || !has_both_layouts[id]))
        add_edge(y, id, producers[id], axis_move(rank_of(y), rank_of(y) - 1, 1));
      if (is_member[id]) add_edge(id, id, &op, axis_move(rank_of(id), 1, rank_of(id) - 1));
    }
  }
  for (const Port& output : program.outputs) add_edge(output.tensor, output.tensor, nullptr, {});
  std::vector<int64_t> costs(groups.size());
  for (const auto& [group, id, is_last] : edges)
    costs[group] += (is_last ? -1 : 1) * element_count(program.tensors[id].shape);
  for (TensorId id = 0; id < std::ssize(groups); ++id) costs[id] = costs[group_of(id)];
  return costs;
}

std::vector<Value> sink_transpose(Builder& builder, const Op& op) {
  const Value y = builder.value(op.outputs[0]);
  const int64_t rank = y.rank();
  // These lie only at a partition's edge, where no op but Cast may touch them.
  if (is_wide_integer(y.type())) return {};
  if (std::ranges::none_of(op.inputs, [&](TensorId id) { return was_channels_last(builder.value(id), rank); }))
    return {};
  // The compiler forgets the sign of an int8 that it moves after a Cast.
  if (op.type == OpType::Cast && y.type() == ElementType::int8 && builder.guard("int8_sign")) return {};
  const std::optional<Params> params = params_for_channels_last(op, rank);
  if (!params) return {};

  std::vector<Value> operands;
  for (const TensorId id : op.inputs) {
    const Value x = builder.value(id);
    operands.push_back(x.size() == 1 && x.rank() < rank ? x
                                                        : channels_last(reshape(x, padded_to_rank(x.shape(), rank))));
  }
  const Shape shape = permuted(y.shape(), axis_move(rank, 1, rank - 1));
  return {channels_first(builder.emit(op.type, operands, y.tensor().with_shape(shape), *params))};
}

}  // namespace

void simplify_movement(Program& program, PassContext& context) {
  apply_rule(program, context, merge_with_producer);
  const std::vector<int64_t> costs = cost_of_sinking(program);
  const bool has_sunk = apply_rule(program, context, [&](Builder& builder, const Op& op) {
    const std::vector<Value> merged = merge_with_producer(builder, op);
    return merged.empty() && costs[op.outputs[0]] <= 0 ? sink_transpose(builder, op) : merged;
  });
  // Sinking has brought new neighbours together.
  if (has_sunk) apply_rule(program, context, merge_with_producer);
}

}  // namespace hexglass
