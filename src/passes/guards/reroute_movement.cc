// before: Gather(integers[7, 4], 64 indices)                   [1, 5, 1, 5] -> Transpose
// after:  Transpose -> Gather on the last axis -> Transpose    Reshape -> [5, 5] -> Transpose -> Reshape
//
// Some of HTP's kernels that move data mix the elements up or do not compile, so these take another way.
#include <algorithm>

#include "passes/guards/rules.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// Integers, quantised or not, in rows of a power of two and at most 32 bytes, once there is a whole vector of indices.
std::vector<Value> gather_short_rows(Builder& builder, const Op& op) {
  constexpr size_t kLongestRowBytes = 32;
  if (op.type != OpType::Gather) return {};
  const Value table = builder.value(op.inputs[0]), indices = builder.value(op.inputs[1]);
  const Shape rows = around_axis(table.shape(), std::get<int32_t>(op.params.at("axis")));
  const bool is_short = rows[2] > 1 && kLongestRowBytes % (rows[2] * element_size(table.type())) == 0;
  if (is_float(table.type()) || !is_short || indices.size() < kVectorLength || !builder.guard("short_row_gather"))
    return {};
  const Value columns = gather(move_axis(reshape(table, rows), 1, 2), 2, reshape(indices, {indices.size()}));
  return {reshape(move_axis(columns, 2, 1), builder.value(op.outputs[0]).shape())};
}

// Before a Reshape, the compiler drops the Transpose of a square that has an axis of one element in the middle.
std::vector<Value> transpose_as_matrix(Builder& builder, const Op& op) {
  if (op.type != OpType::Transpose) return {};
  const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
  const int64_t side = x.dim(-1);
  if (side == 1 || padded_to_rank(x.shape(), kMaxRank) != Shape{1, side, 1, side} ||
      op.integers("perm").back() != x.rank() - 3 || !builder.guard("square_transpose"))
    return {};
  return {reshape(transpose(reshape(x, {side, side}), {1, 0}), y.shape())};
}

// [4096, 12] -> Transpose -> [1, 12, 4, 1024] -> Transpose that reverses the axes: all but 48 elements are zeros.
std::vector<Value> reverse_three_axes(Builder& builder, const Op& op) {
  if (op.type != OpType::Transpose || op.integers("perm") != Axes{3, 2, 1, 0}) return {};
  const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
  if (x.dim(0) > 1 || !builder.guard("reversed_axes")) return {};
  const Value cube = reshape(x, {x.dim(1), x.dim(2), x.dim(3)});
  return {reshape(transpose(cube, {2, 1, 0}), y.shape())};
}

// The compiler can fail to tile a constant that joins a batch of integer images.
std::vector<Value> join_images_as_rows(Builder& builder, const Op& op) {
  const Value y = builder.value(op.outputs[0]);
  if (op.type != OpType::Concat || y.type() != ElementType::int32 || y.rank() < 4) return {};
  std::vector<Value> pieces = builder.inputs_of(op);
  const bool is_batch = y.size() > y.dim(-3) * y.dim(-2) * y.dim(-1);
  if (!is_batch || std::ranges::none_of(pieces, [](Value x) { return x.constant().has_value(); })) return {};
  if (!builder.guard("integer_batch_concat")) return {};
  for (Value& x : pieces) x = reshape(x, around_axis(x.shape(), std::get<uint32_t>(op.params.at("axis"))));
  return {reshape(concat(pieces, 1), y.shape())};
}

}  // namespace

void reroute_movement(Program& program, PassContext& context) {
  for (const auto rule : {gather_short_rows, transpose_as_matrix, reverse_three_axes, join_images_as_rows})
    apply_guard(program, context, rule);
}

}  // namespace hexglass
