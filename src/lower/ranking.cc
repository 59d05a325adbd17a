// Operators that find the largest or smallest elements.
#include "lower/ranking.h"

#include <utility>

#include "lower/declared_shapes.h"
#include "lower/indexing.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// The same elements in the opposite order of size. For integers this is ~x, which cannot overflow.
Value reversed_order(Value x) { return is_float(x.type()) ? x * -1 : -1 - x; }

auto arg_extreme(bool is_largest) {
  return [=](Lowering& op) {
    op.ignore({"keepdims"});
    const Value x = is_largest ? op.input(0) : reversed_order(op.input(0));
    const int64_t axis = op.axis("axis", 0, x.rank()), last = x.dim(axis) - 1;
    const Value index = op.flag("select_last_index")
                            ? static_cast<double>(last) - arg_max(slice(x, axis, last, -1, -1), axis)
                            : arg_max(x, axis);
    op.output(0, reshape(index, op.output_shape()));
  };
}

void lower_hardmax(Lowering& op) {
  Value x = op.input(0);
  int64_t axis = op.axis("axis", op.opset() < 13 ? 1 : -1, x.rank());
  if (op.opset() < 13) x = as_rows(x, std::exchange(axis, 1));
  const Value is_first =
      predicate(OpType::ElementWiseEqual, {arg_max(x, axis), positions(x.builder(), x.shape(), axis)});
  op.output(0, reshape(select(is_first, scalar(x, 1), scalar(x, 0)), op.output_shape()));
}

// The `count` largest values of each row. HTP's TopK is good for no more: it compares integers as float32, orders equal
// values at random, and keeps 16 bits of an index.
Value largest_values(Value rows, int64_t count) {
  const Shape shape = {rows.dim(0), count};
  return rows.builder().emit_many(OpType::TopK, {rows}, {{rows.type(), shape}, {ElementType::int32, shape}},
                                  {{"k", unsigned_param(count)}, {"largest", true}})[0];
}

// Compares each element with every other of its row.
Value top_by_comparison(Value rows, int64_t count) {
  const int64_t extent = rows.dim(1);
  require(element_count(Shape{rows.size(), extent}) <= 1 << 24,
          "it orders {} rows of {} elements, and HTP does that exactly with at most 2^24 comparisons", rows.dim(0),
          extent);
  const Value beats = predicate(OpType::ElementWiseGreater,
                                {reshape(rows, {rows.dim(0), 1, extent}), reshape(rows, {rows.dim(0), extent, 1})});
  const Value beaten = reduce(OpType::ReduceSum, cast(beats, ElementType::int32), {1});
  return best_positions(reshape(beaten, rows.shape()), extent, count);
}

Value top_positions(Value rows, int64_t count) {
  if (count == 1) return arg_max(rows, 1);
  if (!is_float(rows.type()) || rows.dim(1) <= 2 * count) return top_by_comparison(rows, count);
  // First which elements they are, then their order.
  const Value threshold = slice(largest_values(rows, count), 1, count - 1, count);
  const auto passes = [&](OpType test) { return cast(predicate(test, {rows, threshold}), ElementType::int32); };
  const Value chosen =
      best_positions(passes(OpType::ElementWiseGreater) + passes(OpType::ElementWiseGreaterEqual), 3, count);
  return gather_elements(chosen, 1, top_by_comparison(gather_elements(rows, 1, chosen), count));
}

void lower_top_k(Lowering& op) {
  op.ignore({"sorted", "k"});
  const Value x = op.input(0);
  const int64_t axis = op.axis("axis", -1, x.rank()), last = x.rank() - 1, count = op.output_shape().at(axis);
  require(count > 0 && count <= x.dim(axis), "it takes {} of {} elements", count, x.dim(axis));
  const Value rows = as_rows(move_axis(x, axis, last), last);
  Value best = top_positions(op.flag("largest", true) ? rows : reversed_order(rows), count);
  if (op.has_input(1)) best = provided_input_is(op, 1, {count}, best);
  const auto restored = [&](Value y) {
    return move_axis(reshape(y, permuted(op.output_shape(), axis_move(x.rank(), axis, last))), last, axis);
  };
  op.output(0, restored(gather_elements(rows, 1, best)));
  op.output(1, restored(best));
}

}  // namespace

// Each key holds its own position, and no two are equal.
Value best_positions(Value class_of_each, int64_t classes, int64_t count) {
  const int64_t extent = class_of_each.dim(1);
  require(classes * extent <= 1 << 24, "its axis of {} elements is too long for HTP to order exactly", extent);
  const auto size = static_cast<double>(extent);
  const Value from_end = size - 1 - positions(class_of_each.builder(), {extent}, 0);
  return size - 1 - modulo(largest_values(class_of_each * size + from_end, count), size);
}

Value arg_max(Value x, int64_t axis) {
  // HTP's own compares integers as float32, and takes any of equal values from an axis that it has to cut up.
  constexpr int64_t kLongestNativeAxis = 1024;
  Shape shape = x.shape();
  shape[axis] = 1;
  if (x.rank() > kMaxRank) return reshape(arg_max(reshape(x, around_axis(x.shape(), axis)), 1), shape);
  if (is_float(x.type()) && x.dim(axis) <= kLongestNativeAxis) {
    const Params params = {{"axis", unsigned_param(axis)}, {"keep_dims", true}};
    return x.builder().emit(OpType::Argmax, {x}, {ElementType::int32, shape}, params);
  }
  const Value every = positions(x.builder(), x.shape(), axis);
  const Value is_largest = predicate(OpType::ElementWiseEqual, {x, reduce(OpType::ReduceMax, x, {axis})});
  return reduce(OpType::ReduceMin, select(is_largest, every, scalar(every, static_cast<double>(x.dim(axis) - 1))),
                {axis});
}

Operators ranking_operators() {
  return {
      {"ArgMax", arg_extreme(/*is_largest=*/true)},
      {"ArgMin", arg_extreme(/*is_largest=*/false)},
      {"Hardmax", lower_hardmax},
      {"TopK", lower_top_k, "Rows times k squared is at most 2^24; for integers, rows times the axis squared."},
  };
}

}  // namespace hexglass
