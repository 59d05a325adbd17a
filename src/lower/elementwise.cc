// Arithmetic, comparisons, logic and conversions.
#include <cmath>

#include "lower/registry.h"

namespace hexglass {
namespace {

// An operator that is one QNN op over all of its inputs.
auto directly(const std::string& op_type) {
  return [=](Lowering& op) { op.output(0, elementwise(op_type, op.inputs())); };
}

// Sum, Max and Min take any number of inputs.
Value folded(const std::string& op_type, const std::vector<Value>& operands) {
  Value result = operands.at(0);
  for (size_t i = 1; i < operands.size(); ++i) result = elementwise(op_type, {result, operands[i]});
  return result;
}

auto folding(const std::string& op_type) {
  return [=](Lowering& op) { op.output(0, folded(op_type, op.inputs())); };
}

void lower_mean(Lowering& op) {
  // Scaled first, so that the sum cannot overflow.
  std::vector<Value> shares = op.inputs();
  for (Value& share : shares) share = share * (1.0 / static_cast<double>(shares.size()));
  op.output(0, folded("ElementWiseAdd", shares));
}

auto comparing(const std::string& op_type) {
  return [=](Lowering& op) {
    std::vector<Value> operands = op.inputs();
    // HTP does not compare bools.
    for (Value& x : operands) x = x.type() == ElementType::boolean ? cast(x, ElementType::int32) : x;
    op.output(0, predicate(op_type, operands));
  };
}

void lower_neg(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, is_float(x.type()) ? elementwise("ElementWiseNeg", {x}) : 0 - x);
}

void lower_sign(Lowering& op) {
  const Value x = op.input(0);
  op.output(
      0, is_float(x.type()) ? elementwise("ElementWiseSign", {x}) : maximum(minimum(x, scalar(x, 1)), scalar(x, -1)));
}

Value whole_power(Value x, int64_t exponent) {
  if (exponent == 1) return x;
  const Value half = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

void lower_pow(Lowering& op) {
  const Value x = op.input(0), exponent = op.input(1);
  const double known = exponent.constant() ? exponent.constant()->scalar().value_or(0) : 0;
  if (known >= 1 && known <= 8 && known == std::floor(known)) {
    return op.output(0, reshape(whole_power(x, static_cast<int64_t>(known)), op.output_shape()));
  }
  require(is_float(x.type()),
          "it raises integers to a power other than a constant from 1 to 8, and HTP's Power takes only floats");
  if (known == 0.5) return op.output(0, reshape(sqrt(x), op.output_shape()));
  const Value y = convert(exponent, x.type());
  Value power = elementwise("ElementWisePower", {x, y});
  // It shares Exp's fault with results below e^-88, which no FP16 base reaches with a small exponent.
  if (known == 0 || std::abs(known) > 5) power = select(y * log(abs(x)) < -20, scalar(x, 0), power);
  // HTP makes 0 of 0 to the power 0.
  if (known == 0) power = select(predicate("ElementWiseEqual", {y, scalar(y, 0)}), scalar(x, 1), power);
  op.output(0, power);
}

void lower_exp(Lowering& op) { op.output(0, exp(op.input(0))); }

// HTP's Atan overflows above 2^15.
void lower_atan(Lowering& op) { op.output(0, elementwise("ElementWiseAtan", {clip(op.input(0), -16384, 16384)})); }

void lower_round(Lowering& op) { op.output(0, round(op.input(0))); }

void lower_div(Lowering& op) {
  op.output(0, op.is_quantized() ? elementwise("ElementWiseDivide", op.inputs()) : op.input(0) / op.input(1));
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
      {"Abs", directly("ElementWiseAbs")},
      {"Add", directly("ElementWiseAdd")},
      {"And", directly("ElementWiseAnd")},
      {"Atan", lower_atan},
      {"Cast", lower_cast},
      {"CastLike", lower_cast},
      {"Ceil", directly("ElementWiseCeil")},
      {"Cos", directly("ElementWiseCos")},
      {"Div", lower_div},
      {"Equal", comparing("ElementWiseEqual")},
      {"Exp", lower_exp},
      {"Floor", directly("ElementWiseFloor")},
      {"Greater", comparing("ElementWiseGreater")},
      {"GreaterOrEqual", comparing("ElementWiseGreaterEqual")},
      {"Less", comparing("ElementWiseLess")},
      {"LessOrEqual", comparing("ElementWiseLessEqual")},
      {"Log", directly("ElementWiseLog")},
      {"Max", folding("ElementWiseMaximum")},
      {"Mean", lower_mean},
      {"Min", folding("ElementWiseMinimum")},
      {"Mul", directly("ElementWiseMultiply")},
      {"Neg", lower_neg},
      {"Not", directly("ElementWiseNot")},
      {"Or", directly("ElementWiseOr")},
      {"Pow", lower_pow, "Integers only to a constant power from 1 to 8."},
      {"Reciprocal", lower_reciprocal},
      {"Round", lower_round},
      {"Sign", lower_sign},
      {"Sin", directly("ElementWiseSin")},
      {"Sqrt", directly("ElementWiseSquareRoot")},
      {"Sub", directly("ElementWiseSubtract")},
      {"Sum", folding("ElementWiseAdd")},
      {"Where", lower_where},
      {"Xor", directly("ElementWiseXor")},
  };
}

}  // namespace hexglass
