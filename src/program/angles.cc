#include "program/angles.h"

#include <cmath>
#include <numbers>

#include "program/arithmetic.h"

namespace hexglass {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kDigitBase = 256;

// Subtracts the nearest multiple of `period`. `leading` is the period's first few bits, so its multiples are exact.
Value less_whole_periods(Value x, double period, double leading) {
  const Value count = elementwise(OpType::ElementWiseRound, {x * (1 / period)});
  return x - count * leading - count * (period - leading);
}

struct Digit {
  Value value;
  double weight;
};

// Integers of at most kDigitBase in size, whose weighted sum is `x`.
std::vector<Digit> digits_of(Value x) {
  std::vector<Digit> digits;
  Value whole = convert(x, ElementType::int32);
  if (is_float(x.type())) {
    // From 1024 on FP16 has no fraction, and `whole` is more exact than `x` if that has just arrived as float32.
    Value fraction = select(abs(x) < 1024, x - convert(whole, x.type()), scalar(x, 0));
    for (int place = -1; place >= -3; --place) {
      const Value shifted = fraction * kDigitBase;
      digits.push_back({convert(shifted, ElementType::int32), std::pow(kDigitBase, place)});
      fraction = shifted - convert(digits.back().value, x.type());
    }
  }
  for (int place = 0; place <= 3; ++place) {
    const Value higher = whole / scalar(whole, kDigitBase);
    digits.push_back({whole - higher * kDigitBase, std::pow(kDigitBase, place)});
    whole = higher;
  }
  return digits;
}

}  // namespace

// 710 is 113 turns, to within 6e-5.
Value principal_angle(Value x) { return less_whole_periods(less_whole_periods(x, 710, 704), kTurn, 6.25); }

// In integers that count fractions of a turn, as fine as lets the sum over all digits fit 32 bits.
Value angle_of_product(Value positions, Value frequencies) {
  constexpr double kStepsPerTurn = 1 << 21, kStepsPerFloat = 64;
  Value steps = frequencies.builder().constant(Constant::filled({ElementType::int32, {}}, kStepsPerTurn / 2));
  for (const Digit& digit : digits_of(positions)) {
    steps = digit.value *
                tabulated(frequencies, ElementType::int32,
                          [&](double frequency) {
                            return std::round(std::remainder(frequency * digit.weight / kTurn, 1) * kStepsPerTurn);
                          }) +
            steps;
  }
  const Value centred = modulo(steps, kStepsPerTurn) + -kStepsPerTurn / 2;
  return convert(centred / scalar(centred, kStepsPerFloat), frequencies.type()) *
         (kTurn * kStepsPerFloat / kStepsPerTurn);
}

}  // namespace hexglass
