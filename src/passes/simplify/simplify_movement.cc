// before: Conv2d -> Transpose -> Relu -> Transpose -> Conv2d
// after:  Conv2d -> Relu -> Conv2d
//
// Each lowering puts Transposes, Reshapes and Casts around itself. Here neighbours cancel, those on constants fold, and
// a Transpose back to channels-first sinks below ops that work in either layout, until it meets its inverse.
#include <algorithm>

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
  apply_rule(program, context, [](Builder& builder, const Op& op) {
    const std::vector<Value> merged = merge_with_producer(builder, op);
    return merged.empty() ? sink_transpose(builder, op) : merged;
  });
  // Sinking has brought new neighbours together.
  apply_rule(program, context, merge_with_producer);
}

}  // namespace hexglass
