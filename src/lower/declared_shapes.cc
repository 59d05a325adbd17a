#include "lower/declared_shapes.h"

#include <algorithm>

#include "lower/indexing.h"

namespace hexglass {

Value matches(Value actual, const Shape& expected) {
  require(actual.size() == std::ssize(expected) && std::ranges::all_of(expected, fits_int32),
          "its input {} does not suit the declared shapes, which need {}", format_as(actual.tensor()), expected);
  const Value wanted = actual.builder().constant(Constant::of({ElementType::int32, {actual.size()}}, expected));
  return predicate(OpType::ElementWiseEqual, {reshape(actual, wanted.shape()), wanted});
}

Value indices_provided(Value indices, Value condition) {
  const Value flags = reshape(condition, {condition.size()});
  const Value penalties = select(flags, scalar(indices, 0), scalar(indices, kBeyondAnyAxis));
  return indices + reduce(OpType::ReduceMax, penalties, {0});
}

Value provided(Value x, Value condition) {
  const Value rows = reshape(x, x.rank() == 0 ? Shape{1} : x.shape());
  const Value every_row = positions(x.builder(), {rows.dim(0)}, 0);
  return reshape(gather(rows, 0, indices_provided(every_row, condition)), x.shape());
}

Value provided_input_is(Lowering& op, size_t index, const Shape& expected, Value x) {
  if (!op.is_constant_input(index) && op.input(index).size() > 0)
    return provided(x, matches(op.input(index), expected));
  const Shape actual = op.input(index).constant().value().integers();
  require(actual == expected, "its input {} is {}, but the declared shapes need {}", index, actual, expected);
  return x;
}

Axes possible_axes(Lowering& op, size_t index, int64_t count, int64_t rank) {
  if (!op.has_input(index)) return axis_range(0, count);
  if (!op.is_constant_input(index)) return axis_range(0, rank);
  return normalized_axes(op.constant_input(index, "axes").integers(), rank);
}

Value entry_for_axis(Lowering& op, size_t index, Value list, int64_t axis, int64_t rank, int64_t fallback) {
  const Value axes =
      from_front(op.has_input(index) ? op.input(index) : positions(list.builder(), {list.size()}, 0), rank);
  const Value is_entry = matches(axes, Shape(list.size(), axis));
  const Value otherwise = scalar(list, static_cast<double>(fallback));
  const Value is_named = reduce(OpType::ReduceMax, cast(is_entry, ElementType::int32), {0}) > 0;
  return select(is_named, reduce(OpType::ReduceSum, select(is_entry, list, scalar(list, 0)), {0}), otherwise);
}

}  // namespace hexglass
