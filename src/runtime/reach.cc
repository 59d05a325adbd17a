#include "runtime/reach.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace hexglass {
namespace {

// The bits of floats of one sign are in the order of their sizes, with NaN last. So integers find the largest, and
// unlike floats they may be compared in any order.
template <typename Bits>
struct LargestBits {
  static constexpr Bits kSign = std::numeric_limits<Bits>::min();
  Bits above = 0, below = 0;

  void take(Bits bits) {
    above = std::max(above, bits);
    below = std::max(below, static_cast<Bits>(bits ^ kSign));
  }

  template <typename Float>
  Reach as() const {
    return {static_cast<double>(std::bit_cast<Float>(above)), static_cast<double>(std::bit_cast<Float>(below))};
  }
};

}  // namespace

Reach reach_of(ElementType type, const void* data, size_t count) {
  if (type == ElementType::float32) {
    LargestBits<int32_t> largest;
    for (const float number : std::span(static_cast<const float*>(data), count))
      largest.take(std::bit_cast<int32_t>(number));
    return largest.as<float>();
  }
  if (type == ElementType::float16) {
    LargestBits<int16_t> largest;
    for (const int16_t bits : std::span(static_cast<const int16_t*>(data), count)) largest.take(bits);
    return largest.as<Half>();
  }
  if (type != ElementType::int32) return {};
  int32_t low = 0, high = 0;
  for (const int32_t number : std::span(static_cast<const int32_t*>(data), count)) {
    low = std::min(low, number);
    high = std::max(high, number);
  }
  return {static_cast<double>(high), -static_cast<double>(low)};
}

Reach mend_widened_halves(std::span<float> numbers) {
  constexpr int32_t kBelowHalfPrecision = 0xFFF;
  LargestBits<int32_t> largest;
  for (float& number : numbers) {
    auto bits = std::bit_cast<int32_t>(number);
    bits -= static_cast<int32_t>((bits & kBelowHalfPrecision) == 1);
    largest.take(bits);
    number = std::bit_cast<float>(bits);
  }
  return largest.as<float>();
}

}  // namespace hexglass
