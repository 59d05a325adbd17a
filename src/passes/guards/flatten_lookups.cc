// before: GatherElements([6, 128, 512], indices)               Gather([1000], indices[6, 128, 16])
// after:  GatherElements([393216], indices + rows' offsets)    Gather([1000], indices[768, 16])
//
// Where the compiler cuts these lookups of floats into tiles, every tile but the first reads from the wrong place.
#include "passes/guards/rules.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// Where each index points in the flat table. Both shapes are (before, axis, after).
Value flat_indices(Value indices, const Shape& table) {
  std::vector<int64_t> starts;
  for (int64_t row = 0; row < table[0]; ++row) {
    for (int64_t column = 0; column < table[2]; ++column) starts.push_back(row * table[1] * table[2] + column);
  }
  Builder& builder = indices.builder();
  if (indices.constant()) {
    std::vector<int64_t> flat = indices.constant()->integers();
    for (int64_t i = 0; i < std::ssize(flat); ++i)
      flat[i] = flat[i] * table[2] + starts[i / (indices.dim(1) * table[2]) * table[2] + i % table[2]];
    return builder.constant(Constant::of(indices.tensor(), flat));
  }
  const Value offsets = builder.constant(Constant::of({ElementType::int32, {table[0], 1, table[2]}}, starts));
  // An index beyond its row must still fail the run, and not reach into the next.
  const Value is_outside = minimum(indices, static_cast<double>(table[1] - 1) - indices) < 0;
  return select(is_outside, scalar(indices, static_cast<double>(element_count(table))),
                indices * static_cast<double>(table[2]) + offsets);
}

std::vector<Value> gather_elements_of_list(Builder& builder, const Op& op) {
  // Half of what the smallest on-chip memory takes in one tile.
  constexpr int64_t kLargestUntiled = 1 << 15;
  if (op.type != OpType::GatherElements) return {};
  const Value x = builder.value(op.inputs[0]), indices = builder.value(op.inputs[1]);
  const int64_t axis = std::get<uint32_t>(op.params.at("axis"));
  const Shape table = around_axis(x.shape(), axis);
  if (x.type() == ElementType::int32 || table[0] == 1 || x.size() <= kLargestUntiled ||
      !builder.guard("tiled_gather_elements"))
    return {};
  const Value flat = flat_indices(reshape(indices, around_axis(indices.shape(), axis)), table);
  const Value y = builder.emit(op.type, {reshape(x, {x.size()}), reshape(flat, {flat.size()})},
                               x.tensor().with_shape({flat.size()}), {{"axis", unsigned_param(0)}});
  return {reshape(y, indices.shape())};
}

std::vector<Value> gather_with_flat_indices(Builder& builder, const Op& op) {
  if (op.type != OpType::Gather) return {};
  const Value x = builder.value(op.inputs[0]), indices = builder.value(op.inputs[1]);
  const int64_t axis = std::get<int32_t>(op.params.at("axis"));
  const Value y = builder.value(op.outputs[0]);
  if (x.type() == ElementType::int32 || axis != x.rank() - 1 || indices.rank() < 2 || y.rank() < 3 ||
      !builder.guard("gather_cube_of_indices"))
    return {};
  // Rows of indices are faster than one list, where the result can have them.
  const Shape flat = x.rank() == 1 ? Shape{indices.size() / indices.dim(-1), indices.dim(-1)} : Shape{indices.size()};
  return {reshape(gather(x, axis, reshape(indices, flat)), y.shape())};
}

}  // namespace

void flatten_lookups(Program& program, PassContext& context) {
  for (const auto rule : {gather_elements_of_list, gather_with_flat_indices}) apply_guard(program, context, rule);
}

}  // namespace hexglass
