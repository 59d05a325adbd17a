// Operators on the bits of integers. HTP has none, so they are integer arithmetic, which is exact but saturates.
#include <algorithm>
#include <bit>
#include <cmath>

#include "lower/registry.h"

namespace hexglass {
namespace {

int bit_width(const Lowering& op) { return static_cast<int>(8 * element_size(op.input_type(0))); }

// 1, 2, 4, ...
Constant powers_of_two(int count) {
  std::vector<int64_t> powers(count);
  for (int bit = 0; bit < count; ++bit) powers[bit] = int64_t{1} << bit;
  return Constant::of({ElementType::int32, {count}}, powers);
}

Value two_to_the(Value exponent) {
  constexpr int kHighest = 30;
  if (exponent.constant()) {
    return tabulated(exponent, exponent.type(),
                     [](double bit) { return std::exp2(std::clamp<double>(bit, 0, kHighest)); });
  }
  const Value bits = minimum(maximum(exponent, scalar(exponent, 0)), scalar(exponent, kHighest));
  return gather(exponent.builder().constant(powers_of_two(kHighest + 1)), 0, bits);
}

Value floor_quotient(Value a, Value b) { return (a - modulo(a, b)) / b; }

// Whether `x` is one constant of the form 0..01..1.
bool is_low_mask(Value x) {
  const double number = x.constant() && x.rank() == 0 ? x.constant()->numbers()[0] : -1;
  return number >= 0 && number < INT32_MAX && std::has_single_bit(static_cast<uint32_t>(number) + 1);
}

// a & b, right in the lowest `width` bits. Each bit gets a place along a new first axis.
Value common_bits(Value a, Value b, int width) {
  if (is_low_mask(a)) std::swap(a, b);
  if (is_low_mask(b)) return modulo(a, b.constant().value().numbers()[0] + 1);
  const Shape shape = broadcast(a.shape(), b.shape());
  const int count = std::min(width, 31);
  Shape along_first(shape.size() + 1, 1);
  along_first[0] = count;
  const Value powers = a.builder().constant(powers_of_two(count).reshaped(along_first));
  const auto bits_of = [&](Value x) { return modulo(select(x < 0, x - scalar(x, INT32_MIN), x) / powers, 2); };
  const Value low = reshape(reduce(OpType::ReduceSum, bits_of(a) * bits_of(b) * powers, {0}), shape);
  return width < 32 ? low : select(maximum(a, b) < 0, low + INT32_MIN, low);
}

void lower_bitwise_and(Lowering& op) { op.output(0, common_bits(op.input(0), op.input(1), bit_width(op))); }

void lower_bitwise_or(Lowering& op) {
  const Value a = op.input(0), b = op.input(1);
  op.output(0, a - common_bits(a, b, bit_width(op)) + b);
}

void lower_bitwise_xor(Lowering& op) {
  const Value a = op.input(0), b = op.input(1), common = common_bits(a, b, bit_width(op));
  op.output(0, (a - common) + (b - common));
}

void lower_bitwise_not(Lowering& op) {
  const ElementType type = op.input_type(0);
  require(type != ElementType::uint32 && type != ElementType::uint64,
          "it sets the highest bit of {}, and HTP computes with signed 32-bit integers", type);
  op.output(0, -1 - op.input(0));
}

// The bit that lands on the sign is dealt with apart, and those above it are dropped first.
Value shifted_left(Value x, Value distance, int width) {
  const Value sign_place = two_to_the(width - 1 - distance);
  const Value sign_bit = modulo(floor_quotient(x, sign_place), 2);
  return select(distance > 0, modulo(x, sign_place) * two_to_the(distance) + sign_bit * -std::exp2(width - 1), x);
}

void lower_bit_shift(Lowering& op) {
  const Value x = op.input(0), distance = op.input(1), zero = scalar(x, 0);
  const std::string direction = op.text("direction", "");
  require(direction == "LEFT" || direction == "RIGHT", "its direction is '{}', and not LEFT or RIGHT", direction);
  const auto up_to = [&](int farthest, Value shifted, Value otherwise) {
    return select(distance < 0, otherwise, select(distance > farthest, otherwise, shifted));
  };
  if (direction == "RIGHT") {
    return op.output(0, up_to(30, floor_quotient(x, two_to_the(distance)), select(x < 0, scalar(x, -1), zero)));
  }
  const int width = bit_width(op);
  if (width <= 32) return op.output(0, up_to(width - 1, shifted_left(x, distance, width), zero));
  for (const int64_t bits : distance.constant() ? distance.constant()->integers() : Axes{}) {
    require(bits < 31 || bits >= width, "it shifts left by {} bits, and HTP computes with 32-bit integers", bits);
  }
  op.output(0, up_to(width - 1, x * two_to_the(distance), zero));
}

}  // namespace

Operators bitwise_operators() {
  return {
      {"BitShift", lower_bit_shift, "No 64-bit integer to the left by a constant of 31 or more."},
      {"BitwiseAnd", lower_bitwise_and},
      {"BitwiseNot", lower_bitwise_not, "Not uint32 or uint64."},
      {"BitwiseOr", lower_bitwise_or},
      {"BitwiseXor", lower_bitwise_xor},
  };
}

}  // namespace hexglass
