#include <doctest/doctest.h>

#include <limits>

#include "base/half.h"

namespace hexglass {
namespace {

double half_with_bits(int bits) { return static_cast<double>(std::bit_cast<Half>(static_cast<uint16_t>(bits))); }
int bits_of_half(double number) { return std::bit_cast<uint16_t>(static_cast<Half>(number)); }

TEST_CASE("every FP16 number survives, and what lies between two goes to the nearer or the even one") {
  CHECK(half_with_bits(1) == 0x1p-24);
  CHECK(half_with_bits(0xC500) == -5);
  CHECK(half_with_bits(0x7BFF) == 65504);
  int wrong = 0;
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const double low = half_with_bits(bits), middle = (low + (bits == 0x7BFF ? 65536 : half_with_bits(bits + 1))) / 2;
    wrong +=
        static_cast<int>(bits_of_half(low) != bits || bits_of_half(-low) != (bits | 0x8000) ||
                         bits_of_half(std::nextafter(middle, 0)) != bits || bits_of_half(middle) != bits + bits % 2 ||
                         bits_of_half(std::nextafter(middle, 1e9)) != bits + 1);
  }
  CHECK(wrong == 0);
}

TEST_CASE("FP16 keeps infinities and NaN") {
  CHECK(bits_of_half(1e300) == 0x7C00);
  CHECK(half_with_bits(0xFC00) == -std::numeric_limits<double>::infinity());
  CHECK(std::isnan(half_with_bits(bits_of_half(std::nan("")))));
}

}  // namespace
}  // namespace hexglass
