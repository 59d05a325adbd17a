#include "program/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/error.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// Drops axes of one element, and joins neighbours along which every shape broadcasts in the same way.
std::vector<Shape> merge_axes(const std::vector<Shape>& shapes, const Shape& whole) {
  std::vector<Shape> merged(shapes.size());
  std::vector<bool> previous;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (whole[axis] == 1) continue;
    std::vector<bool> broadcasts;
    for (const Shape& shape : shapes) broadcasts.push_back(shape[axis] == 1);
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (broadcasts != previous) merged[i].push_back(1);
      merged[i].back() *= shapes[i][axis];
    }
    previous = broadcasts;
  }
  return merged;
}

Shape broadcast_all(const std::vector<Value>& operands) {
  Shape shape;
  for (const Value& operand : operands) shape = broadcast(shape, operand.shape());
  return shape;
}

Value broadcasting(OpType op_type, std::vector<Value> operands, ElementType type, const Params& params) {
  const Shape shape = broadcast_all(operands);
  if (element_count(shape) == 0) return operands[0].builder().constant(Constant::filled({type, shape}, 0));
  if (std::ssize(shape) > kMaxRank) {
    std::vector<Shape> shapes;
    for (const Value& operand : operands) shapes.push_back(padded_to_rank(operand.shape(), std::ssize(shape)));
    if (std::ssize(merge_axes(shapes, shape)[0]) > kMaxRank) {
      // The operands broadcast along too many axes by turns.
      for (Value& operand : operands) operand = operand.size() == 1 ? operand : expand(operand, shape);
      return broadcasting(op_type, operands, type, params);
    }
    shapes = merge_axes(shapes, shape);
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = reshape(operands[i], shapes[i]);
  }
  return reshape(operands[0].builder().emit(op_type, operands, {type, broadcast_all(operands)}, params), shape);
}

// The compiler turns a division by a constant power of two into a shift, which rounds down and not towards zero. So
// the remainder is taken off first.
Value integer_quotient(Value a, Value b) {
  const auto is_shift = [](int64_t divisor) {
    return divisor > 1 && std::has_single_bit(static_cast<uint64_t>(divisor));
  };
  if (b.constant() && std::ranges::all_of(b.constant()->integers(), is_shift) &&
      a.builder().guard("integer_division")) {
    a = a - modulo(a, select(a < 0, tabulated(b, b.type(), std::negate()), b));
  }
  return elementwise(OpType::ElementWiseDivide, {a, b});
}

}  // namespace

Value scalar(Value like, double number) { return like.builder().constant(Constant::filled({like.type(), {}}, number)); }

Value tabulated(Value x, ElementType type, const std::function<double(double)>& function) {
  std::vector<double> numbers = x.constant().value().numbers();
  std::ranges::transform(numbers, numbers.begin(), function);
  return x.builder().constant(Constant::of({type, x.shape()}, numbers));
}

Value elementwise(OpType op_type, const std::vector<Value>& operands, const Params& params) {
  return broadcasting(op_type, operands, operands.back().type(), params);
}

Value predicate(OpType op_type, const std::vector<Value>& operands, const Params& params) {
  return broadcasting(op_type, operands, ElementType::boolean, params);
}

Value operator+(Value a, Value b) { return elementwise(OpType::ElementWiseAdd, {a, b}); }
Value operator-(Value a, Value b) { return elementwise(OpType::ElementWiseSubtract, {a, b}); }
Value operator*(Value a, Value b) { return elementwise(OpType::ElementWiseMultiply, {a, b}); }
Value operator/(Value a, Value b) {
  if (!is_float(a.type())) return integer_quotient(a, b);
  // HTP multiplies by the reciprocal, which it flushes to zero for a divisor above 2^14.
  constexpr double kLargeDivisor = 8192, kShrink = 0.125;
  const auto is_large = [](double number) { return std::abs(number) > kLargeDivisor; };
  if ((b.constant() && std::ranges::none_of(b.constant()->numbers(), is_large)) ||
      !a.builder().guard("large_divisor")) {
    return elementwise(OpType::ElementWiseDivide, {a, b});
  }
  if (b.constant()) {
    const auto excess = [&](double number) { return std::max(1.0, std::abs(number) / kLargeDivisor); };
    return a /
           tabulated(b, b.type(), [&](double number) { return std::clamp(number, -kLargeDivisor, kLargeDivisor); }) *
           tabulated(b, b.type(), [&](double number) { return 1 / excess(number); });
  }
  // 1 up to kLargeDivisor, and kShrink from the next FP16 number on. The estimate has no price for a comparison.
  const Value factor = clip((1 + kLargeDivisor * kShrink) - abs(b) * kShrink, kShrink, 1);
  return elementwise(OpType::ElementWiseDivide, {a, b * factor}) * factor;
}
Value operator+(Value a, double b) { return b == 0 ? a : a + scalar(a, b); }
Value operator*(Value a, double b) { return b == 1 ? a : a * scalar(a, b); }
Value operator-(double a, Value b) { return scalar(b, a) - b; }
Value operator/(double a, Value b) { return scalar(b, a) / b; }
Value operator<(Value a, double b) { return predicate(OpType::ElementWiseLess, {a, scalar(a, b)}); }
Value operator>(Value a, double b) { return predicate(OpType::ElementWiseGreater, {a, scalar(a, b)}); }

Value modulo(Value a, Value b) { return elementwise(OpType::ElementWiseMod, {a, b}); }
Value modulo(Value a, double b) { return modulo(a, scalar(a, b)); }

Value abs(Value x) { return elementwise(OpType::ElementWiseAbs, {x}); }

Value sqrt(Value x) { return elementwise(OpType::ElementWiseSquareRoot, {x}); }

// HTP makes -7.6 of zero, which is more than it makes of any small number.
Value log(Value x) {
  return elementwise(OpType::ElementWiseLog,
                     {x.builder().guard("log_of_zero") ? maximum(x, scalar(x, kSmallestHalf)) : x});
}

// Beyond 88 either way HTP's Exp gives arbitrary numbers. FP16 has underflowed or overflowed well before.
Value exp(Value x) {
  return elementwise(OpType::ElementWiseExp, {x.builder().guard("exp_range") ? clip(x, -20, 12) : x});
}

// HTP's Atan overflows above 2^15.
Value atan(Value x) {
  return elementwise(OpType::ElementWiseAtan, {x.builder().guard("atan_range") ? clip(x, -16384, 16384) : x});
}

// HTP's Round adds one from 1024 to 2047. Every FP16 number from 1024 on is whole already.
Value round(Value x) {
  const Value rounded = elementwise(OpType::ElementWiseRound, {x});
  return x.builder().guard("round_above_1024") ? select(abs(x) < 1024, rounded, x) : rounded;
}

Value maximum(Value a, Value b) { return elementwise(OpType::ElementWiseMaximum, {a, b}); }
Value minimum(Value a, Value b) { return elementwise(OpType::ElementWiseMinimum, {a, b}); }

Value clip(Value x, double low, double high) {
  const auto bound = [](double number) { return static_cast<float>(std::clamp(number, -kLargestHalf, kLargestHalf)); };
  return elementwise(OpType::ReluMinMax, {x}, {{"min_value", bound(low)}, {"max_value", bound(high)}});
}

Value select(Value condition, Value if_true, Value if_false) {
  if (if_true.type() != ElementType::boolean)
    return elementwise(OpType::ElementWiseSelect, {condition, if_true, if_false});
  const Value chosen = select(condition, cast(if_true, ElementType::int32), cast(if_false, ElementType::int32));
  return convert(chosen, ElementType::boolean);
}

Value convert(Value x, ElementType type) {
  // QNN's Cast truncates and clamps where ONNX tests for zero.
  if (type == ElementType::boolean && x.type() != type && !x.constant()) {
    return predicate(OpType::ElementWiseNotEqual, {x, scalar(x, 0)});
  }
  if (!is_float(x.type()) || type != ElementType::int32 || x.constant()) return cast(x, type);
  // The compiler merges a Cast with the next one, and then rounds or does not truncate at all. An op between stops it.
  const Value whole = cast(x, type);
  return x.builder().guard("merged_casts") ? whole + scalar(whole, 0) : whole;
}

Value fold_axis(OpType op_type, Value x, int64_t axis) {
  const int64_t extent = x.dim(axis), half = extent / 2;
  require(extent > 0, "it reduces the empty tensor {}, and HTP has no empty tensors", format_as(x.tensor()));
  if (extent == 1) return x;
  const Value pairs =
      fold_axis(op_type, elementwise(op_type, {slice(x, axis, 0, half), slice(x, axis, half, 2 * half)}), axis);
  return extent % 2 == 0 ? pairs : elementwise(op_type, {pairs, slice(x, axis, extent - 1, extent)});
}

Value reduce(OpType op_type, Value x, const Axes& all_axes) {
  // HTP's quantised reductions are wrong when one of several axes has a single element.
  Axes axes = all_axes;
  std::erase_if(axes, [&](int64_t axis) { return x.dim(axis) == 1; });
  if (axes.empty()) return x;
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  if (op_type == OpType::ReduceSum && !is_float(x.type()) && x.builder().guard("integer_sum")) {
    // HTP's own goes through float32.
    for (const int64_t axis : axes) x = fold_axis(OpType::ElementWiseAdd, x, axis);
    return x;
  }
  if (x.rank() <= kMaxRank) {
    return x.builder().emit(op_type, {x}, {x.type(), shape}, {{"axes", unsigned_list(axes)}, {"keep_dims", true}});
  }
  // One run of neighbouring axes at a time, as the middle of three.
  size_t run = 1;
  while (run < axes.size() && axes[run] == axes[run - 1] + 1) ++run;
  const int64_t begin = axes.front(), end = axes[run - 1] + 1;
  Shape partial = x.shape();
  std::fill(partial.begin() + begin, partial.begin() + end, 1);
  const Value rows = reshape(x, {element_count(x.shape(), 0, begin), element_count(x.shape(), begin, end),
                                 element_count(x.shape(), end, x.rank())});
  return reduce(op_type, reshape(reduce(op_type, rows, {1}), partial),
                Axes(axes.begin() + static_cast<int64_t>(run), axes.end()));
}

}  // namespace hexglass
