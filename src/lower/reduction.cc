// Reductions. HTP's sum and mean of floats add in 32 bits, so only what comes before and after them can overflow.
#include "lower/reduction.h"

#include <cmath>

#include "lower/normalization.h"
#include "lower/product.h"
#include "lower/registry.h"
#include "program/logarithms.h"

namespace hexglass {
namespace {

using Reducer = Value (*)(Value, const Axes&);

Value largest_size(Value x, const Axes& axes) { return reduce(OpType::ReduceMax, abs(x), axes); }

// What `x` was divided by to give `normal`. HTP's norms square in 32 bits, but do not hand out what they find.
Value divisor_of(Value x, Value normal, const Axes& axes) {
  return elementwise(OpType::ElementWiseDivide, {largest_size(x, axes), clip(largest_size(normal, axes), 1e-4, 16000)});
}

void require_floats(Value x) {
  require(is_float(x.type()), "it takes a root or logarithm of integers, and FP16 would not give it exactly");
}

Value sum_over(Value x, const Axes& axes) { return reduce(OpType::ReduceSum, x, axes); }

Value mean_over(Value x, const Axes& axes) {
  if (is_float(x.type())) return reduce(OpType::ReduceMean, x, axes);
  // Quotients and remainders apart, since the sum may not fit where the mean does. The result is truncated.
  const Value count = scalar(x, static_cast<double>(reduced_count(x, axes))), quotients = x / count;
  const Value rest = sum_over(x - quotients * count, axes), fraction = modulo(rest, count);
  const Value floor = sum_over(quotients, axes) + (rest - fraction) / count;
  return select(floor < 0, floor + minimum(fraction, scalar(x, 1)), floor);
}

// HTP reduces no bools.
Value extreme_over(OpType op_type, Value x, const Axes& axes) {
  return convert(reduce(op_type, x.type() == ElementType::boolean ? cast(x, ElementType::int32) : x, axes), x.type());
}

Value max_over(Value x, const Axes& axes) { return extreme_over(OpType::ReduceMax, x, axes); }

Value min_over(Value x, const Axes& axes) { return extreme_over(OpType::ReduceMin, x, axes); }

Value l1_norm(Value x, const Axes& axes) { return sum_over(abs(x), axes); }

Value l2_norm(Value x, const Axes& axes) {
  require_floats(x);
  return reduced_count(x, axes) == 1 ? abs(x) : divisor_of(x, unit_vectors(x, axes), axes);
}

// No square exceeds the sum, but many that vanish in FP16 can add up to something.
Value sum_of_squares(Value x, const Axes& axes) {
  if (!is_float(x.type()) || reduced_count(x, axes) <= 1024) return sum_over(x * x, axes);
  const Value length = l2_norm(x, axes);
  return length * length;
}

Value log_of_sum(Value x, const Axes& axes) {
  require_floats(x);
  const auto count = static_cast<double>(reduced_count(x, axes));
  const Value mean = mean_over(x, axes);
  return select(mean > kLargestHalf / 2 / count, log(mean) + std::log(count), log(sum_over(x, axes)));
}

Value log_of_powers(Value x, const Axes& axes) {
  require_floats(x);
  return log_sum_exp(x, axes);
}

// `of_nothing` is the result for an empty set, where that is a finite number.
auto reduction(Reducer reducer, std::optional<double> of_nothing = std::nullopt) {
  return [=](Lowering& op) {
    const Value x = op.input(0);
    op.ignore({"keepdims"});
    const bool has_no_axes = op.has_input(1) && op.stored_input(1).size() == 0;
    Axes axes = normalized_axes(has_no_axes ? Axes{} : op.integers_or_input("axes", 1), x.rank());
    if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
    if (x.size() == 0 && of_nothing) {
      return op.output(0, op.constant(Constant::filled({x.type(), op.output_shape()}, *of_nothing)));
    }
    require(x.size() > 0, "it reduces the empty tensor {}, and HTP has no infinity to give", format_as(x.tensor()));
    op.output(0, reshape(convert(reducer(x, axes), op.output_type()), op.output_shape()));
  };
}

void lower_multiple_of_mean(Lowering& op) {
  op.output(0, reshape(mean_over(convert(op.input(0), op.output_type()), op.integers("axes")) * op.real("multiple", 1),
                       op.output_shape()));
}

// (multiple * mean(x^2) + epsilon)^power, for a power of 1, 0.5 or -0.5. A variance centres x first.
auto power_of_mean_square(bool centres) {
  return [=](Lowering& op) {
    const Axes axes = op.integers("axes");
    const double multiple = op.real("multiple", 1), power = op.real("power", 1);
    const Value x = convert(op.input(0), op.output_type());
    const Value root = root_mean_square(centres ? x - mean_over(x, axes) : x, axes, op.real("epsilon", 0) / multiple) *
                       std::sqrt(multiple);
    op.output(0, reshape(power == 1 ? root * root : power > 0 ? root : 1 / root, op.output_shape()));
  };
}

}  // namespace

int64_t reduced_count(Value x, const Axes& axes) { return element_count(permuted(x.shape(), axes)); }

Value root_mean_square(Value x, const Axes& axes, double epsilon) {
  // Where x is too small to show the divisor, that is the root of epsilon.
  const Value root = divisor_of(x, rms_norm(x, axes, epsilon), axes);
  return epsilon > 0 ? maximum(root, scalar(x, std::sqrt(epsilon))) : root;
}

Operators reduction_operators() {
  const std::string any_type = "The axes must be constant.", floats = any_type + " Floats only.";
  return {
      {"ReduceL1", reduction(l1_norm, 0), any_type},
      {"ReduceL2", reduction(l2_norm, 0), floats},
      {"ReduceLogSum", reduction(log_of_sum), floats},
      {"ReduceLogSumExp", reduction(log_of_powers), floats},
      {"ReduceMax", reduction(max_over), any_type},
      {"ReduceMean", reduction(mean_over), any_type},
      {"ReduceMin", reduction(min_over), any_type},
      {"ReduceProd", reduction(product_over, 1), any_type},
      {"ReduceSum", reduction(sum_over, 0), any_type},
      {"ReduceSumSquare", reduction(sum_of_squares, 0), any_type},
      {"hexglass.Mean", lower_multiple_of_mean},
      {"hexglass.MeanSquare", power_of_mean_square(/*centres=*/false)},
      {"hexglass.Variance", power_of_mean_square(/*centres=*/true)},
  };
}

}  // namespace hexglass
