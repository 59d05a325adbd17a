// Circular and hyperbolic functions. Of these HTP has only Sin, Cos, Atan and Tanh for floats.
#include <numbers>

#include "lower/registry.h"
#include "program/angles.h"

namespace hexglass {
namespace {

using std::numbers::pi;

auto function_of_input(Value (*function)(Value)) {
  return [=](Lowering& op) { op.output(0, function(op.input(0))); };
}

// The pass reduce_angles makes these two right for large angles.
Value sine(Value x) { return elementwise(OpType::ElementWiseSin, {x}); }
Value cosine(Value x) { return elementwise(OpType::ElementWiseCos, {x}); }

// x + third * x^3 + fifth * x^5
Value odd_series(Value x, double third, double fifth) {
  const Value square = x * x;
  return x + x * (square * (square * fifth + third));
}

// An odd function, from its series near zero, where its formula cancels, and from its values for |x| elsewhere.
Value odd_function(Value x, double third, double fifth, Value of_magnitude) {
  constexpr double kNearZero = 0.3;
  return select(abs(x) < kNearZero, odd_series(clip(x, -kNearZero, kNearZero), third, fifth),
                select(x < 0, of_magnitude * -1, of_magnitude));
}

// HTP's Sin and Cos are too coarse near their zeros for a quotient. Both come from one polynomial, which is good for a
// quarter turn either way, of the distance to the nearest zero.
Value tangent(Value x) {
  const auto sine_within_quarter = [](Value angle) { return odd_series(angle, -0.16605, 0.00761); };
  // The multiple of pi in two parts, since FP16 holds only the first.
  const auto distance_to = [](double halves, Value angle) {
    constexpr double kLeading = 3.140625;
    return (halves * kLeading - angle) + halves * (pi - kLeading);
  };
  const Value angle = principal_angle(x), size = abs(angle);
  const Value quotient =
      sine_within_quarter(minimum(size, distance_to(1, size))) / sine_within_quarter(distance_to(0.5, size));
  return select(angle < 0, quotient * -1, quotient);
}

Value arcsine(Value x) {
  const Value size = abs(x);
  return odd_function(x, 1.0 / 6, 3.0 / 40, atan(size / (sqrt((1 - size) * (size + 1)) + 1)) * 2);
}

Value arccosine(Value x) {
  const Value size = abs(x), acute = atan(sqrt((1 - size) / (size + 1))) * 2;
  return select(x < 0, pi - acute, acute);
}

// e^|x| / 2 + sign * e^-|x| / 2. The first is a product, since e^|x| overflows before it does.
Value half_exponentials(Value x, double sign) {
  const Value size = abs(x), root = exp(size * 0.5);
  return root * (root * 0.5) + exp(size * -1) * (sign / 2);
}

Value hyperbolic_sine(Value x) { return odd_function(x, 1.0 / 6, 1.0 / 120, half_exponentials(x, -1)); }

Value hyperbolic_cosine(Value x) { return half_exponentials(x, 1); }

Value area_sine(Value x) {
  // Beyond this the square would overflow, and the 1 beside it no longer counts.
  constexpr double kLarge = 128;
  const Value size = abs(x), small = clip(size, 0, kLarge);
  return odd_function(x, -1.0 / 6, 3.0 / 40,
                      select(size > kLarge, log(size) + std::numbers::ln2, log(small + sqrt(small * small + 1))));
}

Value area_cosine(Value x) { return area_sine(sqrt(x + -1) * sqrt(x + 1)); }

Value area_tangent(Value x) {
  const Value size = abs(x);
  return odd_function(x, 1.0 / 3, 1.0 / 5, log((size + 1) / (1 - size)) * 0.5);
}

}  // namespace

Operators trigonometry_operators() {
  return {
      {"Acos", function_of_input(arccosine)}, {"Acosh", function_of_input(area_cosine)},
      {"Asin", function_of_input(arcsine)},   {"Asinh", function_of_input(area_sine)},
      {"Atan", function_of_input(atan)},      {"Atanh", function_of_input(area_tangent)},
      {"Cos", function_of_input(cosine)},     {"Cosh", function_of_input(hyperbolic_cosine)},
      {"Sin", function_of_input(sine)},       {"Sinh", function_of_input(hyperbolic_sine)},
      {"Tan", function_of_input(tangent)},
  };
}

}  // namespace hexglass
