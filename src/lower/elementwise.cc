// Arithmetic, comparisons, logic and conversions.
#include <algorithm>
#include <cmath>

#include "lower/registry.h"

namespace hexglass {
namespace {

// An operator that is one QNN op over all of its inputs.
auto directly(OpType op_type) {
  return [=](Lowering& op) { op.output(0, elementwise(op_type, op.inputs())); };
}

// Sum, Max and Min take any number of inputs.
Value folded(OpType op_type, const std::vector<Value>& operands) {
  Value result = operands.at(0);
  for (size_t i = 1; i < operands.size(); ++i) result = elementwise(op_type, {result, operands[i]});
  return result;
}

void lower_sum(Lowering& op) { op.output(0, folded(OpType::ElementWiseAdd, op.inputs())); }

// A constant beyond 32 bits, on the side where it can never be chosen, is as good as the last number that fits.
Value bound_input(Lowering& op, size_t index, bool is_upper) {
  if (!op.is_constant_input(index) || !is_wide_integer(op.input_type(index))) return op.input(index);
  const Constant& bound = op.constant_input(index, "bound");
  std::vector<double> numbers = bound.numbers();
  for (double& number : numbers) {
    number = is_upper ? std::min<double>(number, INT32_MAX) : std::max<double>(number, INT32_MIN);
    if (number < INT32_MIN || number > INT32_MAX) return op.input(index);
  }
  return op.constant(Constant::of({ElementType::int32, bound.shape()}, numbers));
}

auto extremum(OpType op_type) {
  return [=](Lowering& op) {
    bool has_live_input = false;
    for (size_t index = 0; op.has_input(index); ++index)
      has_live_input = has_live_input || !op.is_constant_input(index);
    std::vector<Value> operands;
    for (size_t index = 0; op.has_input(index); ++index) {
      operands.push_back(has_live_input ? bound_input(op, index, op_type == OpType::ElementWiseMinimum)
                                        : op.input(index));
    }
    op.output(0, folded(op_type, operands));
  };
}

void lower_clip(Lowering& op) {
  Value x = op.input(0);
  if (op.opset() < 11) return op.output(0, clip(x, op.real("min", -kLargestHalf), op.real("max", kLargestHalf)));
  const auto bound_at = [&](size_t index) {
    return op.has_input(index) ? std::optional(bound_input(op, index, index == 2)) : std::nullopt;
  };
  const std::optional<Value> low = bound_at(1), high = bound_at(2);
  const auto known = [](const std::optional<Value>& bound, double absent) {
    return !bound ? absent : bound->constant() ? bound->constant()->scalar() : std::nullopt;
  };
  const std::optional<double> from = known(low, -kLargestHalf), to = known(high, kLargestHalf);
  if (is_float(x.type()) && from && to && *from < *to) return op.output(0, clip(x, *from, *to));
  if (low) x = maximum(x, reshape(*low, {}));
  if (high) x = minimum(x, reshape(*high, {}));
  op.output(0, x);
}

void lower_mean(Lowering& op) {
  // Scaled first, so that the sum cannot overflow.
  std::vector<Value> shares = op.inputs();
  for (Value& share : shares) share = share * (1.0 / static_cast<double>(shares.size()));
  op.output(0, folded(OpType::ElementWiseAdd, shares));
}

auto comparing(OpType op_type) {
  return [=](Lowering& op) {
    std::vector<Value> operands = op.inputs();
    // HTP does not compare bools.
    for (Value& x : operands) x = x.type() == ElementType::boolean ? cast(x, ElementType::int32) : x;
    op.output(0, predicate(op_type, operands));
  };
}

void lower_binarizer(Lowering& op) {
  const Value x = op.input(0);
  require(is_float(x.type()), "it compares integers with a float");
  op.output(0, select(x > op.real("threshold", 0), scalar(x, 1), scalar(x, 0)));
}

void lower_neg(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, is_float(x.type()) ? elementwise(OpType::ElementWiseNeg, {x}) : 0 - x);
}

void lower_sign(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, is_float(x.type()) ? elementwise(OpType::ElementWiseSign, {x})
                                  : maximum(minimum(x, scalar(x, 1)), scalar(x, -1)));
}

Value whole_power(Value x, int64_t exponent) {
  if (exponent == 1) return x;
  const Value half = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

// By squaring, one bit of the exponent at a time. Beyond 31 only 0, 1 and -1 have powers that fit.
Value integer_power(Value x, Value exponent) {
  const Value size = abs(exponent);
  Value bits = select(size > 31, modulo(size, 2) + 30, size), power = scalar(x, 1), square = x;
  for (int bit = 0; bit < 5; ++bit) {
    power = select(modulo(bits, 2) > 0, power * square, power);
    square = square * square;
    bits = bits / scalar(bits, 2);
  }
  return select(exponent < 0, select(abs(x) > 1, scalar(x, 0), power), power);
}

void lower_pow(Lowering& op) {
  const Value x = op.input(0), exponent = op.input(1);
  const double known = exponent.constant() ? exponent.constant()->scalar().value_or(0) : 0;
  const auto is_whole = [](double number) { return number == std::floor(number) && std::abs(number) < INT32_MAX; };
  if (known >= 1 && known <= 8 && is_whole(known)) {
    return op.output(0, reshape(whole_power(x, static_cast<int64_t>(known)), op.output_shape()));
  }
  if (!is_float(x.type())) {
    require(!is_float(exponent.type()) ||
                (exponent.constant() && std::ranges::all_of(exponent.constant()->numbers(), is_whole)),
            "it raises integers to a power that may have a fraction, and FP16 would not give them exactly");
    return op.output(0, integer_power(x, convert(exponent, x.type())));
  }
  if (known == -0.5) return op.output(0, reshape(elementwise(OpType::ElementWiseRsqrt, {x}), op.output_shape()));
  if (known == 0.5) return op.output(0, reshape(sqrt(x), op.output_shape()));
  const Value y = convert(exponent, x.type());
  Value power = elementwise(OpType::ElementWisePower, {x, y});
  // It shares Exp's fault with results below e^-88, which no FP16 base reaches with a small exponent.
  if (known == 0 || std::abs(known) > 5) power = select(y * log(abs(x)) < -20, scalar(x, 0), power);
  // HTP makes 0 of 0 to the power 0.
  if (known == 0) power = select(predicate(OpType::ElementWiseEqual, {y, scalar(y, 0)}), scalar(x, 1), power);
  op.output(0, power);
}

void lower_log(Lowering& op) { op.output(0, log(op.input(0))); }

void lower_exp(Lowering& op) { op.output(0, exp(op.input(0))); }

// For a and b that are not negative. Long division in base 2, in which every subtraction is exact.
Value float_remainder(Value a, Value b, double least_b) {
  std::vector<Value> multiples = {b};
  for (int bit = std::ilogb(least_b); bit < std::ilogb(kLargestHalf); ++bit) {
    const Value last = multiples.back();
    const auto doubled = [](double number) { return number < kLargestHalf / 2 ? 2 * number : number; };
    multiples.push_back(last.constant() ? tabulated(last, last.type(), doubled)
                                        : select(last > kLargestHalf / 2, last, last + last));
  }
  std::for_each(multiples.rbegin(), multiples.rend(), [&](Value multiple) {
    a = select(predicate(OpType::ElementWiseLess, {a, multiple}), a, a - multiple);
  });
  return a;
}

void lower_mod(Lowering& op) {
  const Value a = op.input(0), b = op.input(1);
  const bool truncates = op.flag("fmod");
  if (!is_float(a.type())) return op.output(0, truncates ? a - a / b * b : modulo(a, b));

  const Value divisor = b.constant() ? tabulated(b, b.type(), [](double number) { return std::abs(number); }) : abs(b);
  const double least = divisor.constant() && divisor.size() > 0 ? std::ranges::min(divisor.constant()->numbers()) : 0;
  // A divisor that FP16 rounds would be off by that much for each time that it goes into the dividend.
  for (const double number : divisor.constant() ? divisor.constant()->numbers() : std::vector<double>{}) {
    require(static_cast<double>(static_cast<Half>(number)) == number,
            "it divides by {}, which FP16 does not hold exactly", number);
  }
  const Value size = float_remainder(abs(a), divisor, std::max(kSmallestHalf, least));
  const Value truncated = select(a < 0, size * -1, size);
  op.output(0, truncates ? truncated : select(select(b < 0, truncated * -1, truncated) < 0, truncated + b, truncated));
}

// In a float32 tensor HTP cannot tell NaN from infinity, or either from a number beyond FP16.
Value float16_input(Lowering& op) {
  require(op.input_type(0) == ElementType::float16, "it tests {}, and HTP keeps NaN and infinity apart only in float16",
          op.input_type(0));
  return op.input(0);
}

void lower_is_nan(Lowering& op) { op.output(0, predicate(OpType::IsNan, {float16_input(op)})); }

// HTP's IsInf takes each of its two flags for the other, so the sign is tested apart.
void lower_is_inf(Lowering& op) {
  const Value x = float16_input(op);
  Value found = predicate(OpType::IsInf, {x}, {{"detect_negative", true}, {"detect_positive", true}});
  if (!op.flag("detect_negative", true)) found = predicate(OpType::ElementWiseAnd, {found, x > 0});
  if (!op.flag("detect_positive", true)) found = predicate(OpType::ElementWiseAnd, {found, x < 0});
  op.output(0, found);
}

void lower_round(Lowering& op) { op.output(0, round(op.input(0))); }

void lower_div(Lowering& op) {
  op.output(0, op.is_quantized() ? elementwise(OpType::ElementWiseDivide, op.inputs()) : op.input(0) / op.input(1));
}

void lower_reciprocal(Lowering& op) { op.output(0, 1 / op.input(0)); }

void lower_where(Lowering& op) { op.output(0, select(op.input(0), op.input(1), op.input(2))); }

void lower_cast(Lowering& op) {
  // The last two concern only 8-bit floats.
  op.ignore({"to", "saturate", "round_mode"});
  op.output(0, convert(op.input(0), op.output_type()));
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", directly(OpType::ElementWiseAbs)},
      {"Add", directly(OpType::ElementWiseAdd)},
      {"And", directly(OpType::ElementWiseAnd)},
      {"Cast", lower_cast},
      {"CastLike", lower_cast},
      {"Ceil", directly(OpType::ElementWiseCeil)},
      {"Clip", lower_clip},
      {"Div", lower_div},
      {"Equal", comparing(OpType::ElementWiseEqual)},
      {"Exp", lower_exp},
      {"Floor", directly(OpType::ElementWiseFloor)},
      {"Greater", comparing(OpType::ElementWiseGreater)},
      {"GreaterOrEqual", comparing(OpType::ElementWiseGreaterEqual)},
      {"IsInf", lower_is_inf, "float16 only."},
      {"IsNaN", lower_is_nan, "float16 only, or as the guard of a Softmax."},
      {"Less", comparing(OpType::ElementWiseLess)},
      {"LessOrEqual", comparing(OpType::ElementWiseLessEqual)},
      {"Log", lower_log},
      {"Max", extremum(OpType::ElementWiseMaximum)},
      {"Mean", lower_mean},
      {"Min", extremum(OpType::ElementWiseMinimum)},
      {"Mod", lower_mod, "A constant float divisor must be exact in FP16."},
      {"Mul", directly(OpType::ElementWiseMultiply)},
      {"Neg", lower_neg},
      {"Not", directly(OpType::ElementWiseNot)},
      {"Or", directly(OpType::ElementWiseOr)},
      {"Pow", lower_pow, "Integers only to whole powers."},
      {"Reciprocal", lower_reciprocal},
      {"Round", lower_round},
      {"Sign", lower_sign},
      {"Sqrt", directly(OpType::ElementWiseSquareRoot)},
      {"Sub", directly(OpType::ElementWiseSubtract)},
      {"Sum", lower_sum},
      {"Where", lower_where},
      {"Xor", directly(OpType::ElementWiseXor)},
      {"ai.onnx.ml.Binarizer", lower_binarizer, "Floats only."},
      {"com.microsoft.BiasAdd", lower_sum},
  };
}

}  // namespace hexglass
