// Operators whose result follows from shapes and positions.
#include <algorithm>

#include "lower/declared_shapes.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// A constant of the type in which the node's output is computed.
Value generated(Lowering& op, const Shape& shape, const std::vector<double>& numbers) {
  for (const double number : numbers) {
    require(is_float(op.output_type()) || (number >= INT32_MIN && number <= INT32_MAX),
            "its result holds {}, and HTP computes with 32-bit integers", number);
  }
  return op.constant(Constant::of({op.output_type(), shape}, numbers));
}

void lower_shape(Lowering& op) {
  const Shape& shape = op.input_shape(0);
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(op.integer("start", 0)), end = std::max(start, bound(op.integer("end", rank)));
  op.output(0, generated(op, {end - start}, {shape.begin() + start, shape.begin() + end}));
}

void lower_size(Lowering& op) {
  op.output(0, generated(op, {}, {static_cast<double>(element_count(op.input_shape(0)))}));
}

void lower_constant_of_shape(Lowering& op) {
  const Value fill =
      generated(op, {}, op.tensor("value", Constant::filled({ElementType::float32, {1}}, 0)).reshaped({}).numbers());
  op.output(0, expand(provided_input_is(op, 0, op.output_shape(), fill), op.output_shape()));
}

void lower_range(Lowering& op) {
  op.ignore({"stash_type"});
  const int64_t count = op.output_shape().at(0);
  require(count < 1 << 26, "it gives {} numbers, and Hexglass makes at most 2^26", count);
  const Value start = op.input(0), limit = op.input(1), delta = op.input(2);
  if (start.constant() && limit.constant() && delta.constant()) {
    const double first = start.constant().value().numbers().at(0), step = delta.constant().value().numbers().at(0);
    std::vector<double> numbers;
    for (int64_t i = 0; i < count; ++i) numbers.push_back(first + static_cast<double>(i) * step);
    return op.output(0, generated(op, {count}, numbers));
  }
  require(!is_float(start.type()), "its bounds are floats that arrive at run time, and FP16 could change their count");
  // The last number lies before the limit, and the next would not.
  const Value beyond = reshape(start + delta * static_cast<double>(count) - limit, {1});
  const Value overshoot = select(delta < 0, 0 - beyond, beyond);
  const Value fits = concat({overshoot > -1, overshoot - abs(delta) < 0}, 0);
  op.output(0, provided(start, fits) + positions(start.builder(), {count}, 0) * delta);
}

// Each element's column minus its row, which numbers the diagonals of the last two axes.
Value diagonal_numbers(Builder& builder, const Shape& shape) {
  require(shape.size() >= 2, "its input has fewer than two axes");
  const Shape matrix(shape.end() - 2, shape.end());
  return positions(builder, matrix, 1) - positions(builder, matrix, 0);
}

void lower_eye_like(Lowering& op) {
  op.ignore({"dtype"});
  const Value one = generated(op, {}, {1}), diagonals = diagonal_numbers(one.builder(), op.input_shape(0));
  const Value k = scalar(diagonals, std::clamp<double>(static_cast<double>(op.integer("k", 0)), INT32_MIN, INT32_MAX));
  op.output(0, select(predicate(OpType::ElementWiseEqual, {diagonals, k}), one, scalar(one, 0)));
}

void lower_trilu(Lowering& op) {
  const Value x = op.input(0), diagonals = diagonal_numbers(x.builder(), x.shape());
  const Value k = op.is_constant_input(1) ? op.constant(op.constant_input(1, "k").mapped(ElementType::int32, 1, 0))
                                          : op.optional_input(1).value_or(scalar(diagonals, 0));
  const OpType comparison = op.flag("upper", true) ? OpType::ElementWiseGreaterEqual : OpType::ElementWiseLessEqual;
  op.output(0, select(predicate(comparison, {diagonals, reshape(k, {})}), x, scalar(x, 0)));
}

void lower_one_hot(Lowering& op) {
  const Shape& shape = op.output_shape();
  const int64_t axis = op.axis("axis", -1, std::ssize(shape)), depth = shape[axis];
  Shape beside = shape;
  beside[axis] = 1;
  Value indices = reshape(convert(op.input(0), ElementType::int32), beside);
  if (!op.is_constant_input(1)) indices = provided(indices, matches(convert(op.input(1), ElementType::int32), {depth}));
  // An index that is out of range matches no position, as ONNX asks.
  indices = select(indices < 0, indices + static_cast<double>(depth), indices);
  const Value is_hot = predicate(OpType::ElementWiseEqual, {indices, positions(indices.builder(), shape, axis)});
  const Value values = reshape(op.input(2), {2});
  op.output(0, select(is_hot, slice(values, 0, 1, 2), slice(values, 0, 0, 1)));
}

void refuse_random(Lowering&) { refuse("it draws random numbers, and HTP gives the same ones in every run"); }

}  // namespace

Operators generator_operators() {
  constexpr const char* kNever = "Always on the CPU: HTP gives the same numbers in every run.";
  return {
      {"ConstantOfShape", lower_constant_of_shape},
      {"EyeLike", lower_eye_like},
      {"OneHot", lower_one_hot},
      {"RandomNormal", refuse_random, kNever},
      {"RandomNormalLike", refuse_random, kNever},
      {"RandomUniform", refuse_random, kNever},
      {"RandomUniformLike", refuse_random, kNever},
      {"Range", lower_range, "Float bounds must be constant."},
      {"Shape", lower_shape},
      {"Size", lower_size},
      {"Trilu", lower_trilu},
  };
}

}  // namespace hexglass
