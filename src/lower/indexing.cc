// Operators that pick elements by index.
#include "lower/indexing.h"

#include <algorithm>

#include "lower/registry.h"

namespace hexglass {
namespace {

void lower_gather(Lowering& op) {
  // A table of bytes stays one. HTP gathers an int8 that it has cast as if it were unsigned.
  const bool stays_stored = element_size(op.input_type(0)) == 1 && (op.is_constant_input(0) || op.input_encoding(0));
  const Value data = stays_stored ? op.stored_input(0) : op.input(0);
  const int64_t axis = op.axis("axis", 0, data.rank());
  Value indices = from_front(op.input(1), data.dim(axis));
  // Some of the float kernels would count from the end once more, where they should fail.
  if (!indices.constant() && is_float(data.type()))
    indices = select(indices < 0, scalar(indices, static_cast<double>(data.dim(axis))), indices);
  op.output(0, gather(data, axis, indices));
}

void lower_gather_elements(Lowering& op) {
  const Value x = op.input(0);
  const int64_t axis = op.axis("axis", 0, x.rank());
  op.output(0, gather_elements(x, axis, checked_indices(op.input(1), x.dim(axis))));
}

void lower_gather_nd(Lowering& op) {
  const Value x = op.input(0), tuples = op.input(1);
  const int64_t batch_axes = op.integer("batch_dims", 0);
  const Value rows = row_numbers(tuples, x.shape(), batch_axes);
  op.output(0, reshape(gather(as_rows(x, batch_axes + tuples.dim(-1)), 0, rows), op.output_shape()));
}

void lower_array_feature_extractor(Lowering& op) {
  const Value x = op.input(0), indices = reshape(op.input(1), {op.input(1).size()});
  op.output(0, reshape(gather(x, x.rank() - 1, checked_indices(indices, x.dim(-1))), op.output_shape()));
}

void lower_reverse_sequence(Lowering& op) {
  const Value x = op.input(0);
  require(x.rank() >= 2, "its input {} lacks a time or a batch axis", x.shape());
  const int64_t batch = op.axis("batch_axis", 1, 2), time = op.axis("time_axis", 0, 2);
  const Shape grid = {x.dim(0), x.dim(1), element_count(x.shape(), 2, x.rank())};
  Shape beside = {1, 1, 1};
  beside[batch] = x.dim(batch);
  const Value lengths = reshape(checked_indices(op.input(1), x.dim(time) + 1), beside);
  const Value steps = positions(x.builder(), grid, time), mirrored = lengths + -1 - steps;
  const Value sources = expand(select(mirrored < 0, steps, mirrored), grid);
  op.output(0, reshape(gather_elements(reshape(x, grid), time, sources), x.shape()));
}

}  // namespace

Value from_front(Value indices, int64_t extent) {
  if (!indices.constant()) return select(indices < 0, indices + static_cast<double>(extent), indices);
  std::vector<int64_t> numbers = indices.constant()->integers();
  for (int64_t& index : numbers) {
    require(index >= -extent && index < extent, "its index {} is out of range for {} elements", index, extent);
    if (index < 0) index += extent;
  }
  return indices.builder().constant(Constant::of(indices.tensor(), numbers));
}

Value checked_indices(Value indices, int64_t extent) {
  if (indices.constant()) return from_front(indices, extent);
  const Value list = from_front(reshape(indices, {indices.size()}), extent);
  return reshape(gather(positions(indices.builder(), {extent}, 0), 0, list), indices.shape());
}

Value row_numbers(Value tuples, const Shape& shape, int64_t batch_axes) {
  require(batch_axes >= 0 && batch_axes < tuples.rank() && batch_axes + tuples.dim(-1) <= std::ssize(shape) &&
              std::equal(shape.begin(), shape.begin() + batch_axes, tuples.shape().begin()),
          "its indices {} do not suit its data {}", tuples.shape(), shape);
  const int64_t batches = element_count(shape, 0, batch_axes), depth = tuples.dim(-1);
  require(depth > 0 && tuples.size() > 0, "it has no indices, and HTP has no empty tensors");
  const Shape grid = {batches, tuples.size() / depth / batches};
  const Value columns = reshape(transpose(as_rows(tuples, tuples.rank() - 1), {1, 0}), {depth, grid[0] * grid[1]});
  Value rows = positions(tuples.builder(), grid, 0);
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t extent = shape[batch_axes + i];
    const Value column = columns.constant()
                             ? tuples.builder().constant(columns.constant()->part(i * columns.dim(1), columns.dim(1)))
                             : slice(columns, 0, i, i + 1);
    const Value indices = reshape(checked_indices(column, extent), grid);
    rows = i == 0 && batches == 1 ? indices : rows * static_cast<double>(extent) + indices;
  }
  return reshape(rows, {rows.size()});
}

Value as_rows(Value x, int64_t axes) {
  return reshape(x, {element_count(x.shape(), 0, axes), element_count(x.shape(), axes, x.rank())});
}

Value gather_elements(Value x, int64_t axis, Value indices) {
  if (x.type() == ElementType::boolean) {
    return cast(gather_elements(cast(x, ElementType::int32), axis, indices), x.type());
  }
  require(indices.rank() == x.rank(), "its indices {} do not suit its data {}", indices.shape(), x.shape());
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    require(indices.dim(other) <= x.dim(other), "its indices {} exceed its data {}", indices.shape(), x.shape());
    x = slice(x, other, 0, indices.dim(other));
  }
  if (x.rank() > kMaxRank) {
    const Value list = reshape(indices, around_axis(indices.shape(), axis));
    return reshape(gather_elements(reshape(x, around_axis(x.shape(), axis)), 1, list), indices.shape());
  }
  return x.builder().emit(OpType::GatherElements, {x, indices}, {x.type(), indices.shape()},
                          {{"axis", unsigned_param(axis)}});
}

Operators indexing_operators() {
  return {
      {"Gather", lower_gather},
      {"GatherElements", lower_gather_elements},
      {"GatherND", lower_gather_nd},
      {"ReverseSequence", lower_reverse_sequence},
      {"ai.onnx.ml.ArrayFeatureExtractor", lower_array_feature_extractor},
  };
}

}  // namespace hexglass
