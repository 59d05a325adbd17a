#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace hexglass {

// FP16, which C++20 lacks.
class Half {
 public:
  Half() = default;

  // To the nearest, and to infinity beyond the range.
  explicit Half(auto number) {
    constexpr uint64_t kExponentShift = uint64_t{1023 - 15} << 52, kBelowHalfStep = (uint64_t{1} << 41) - 1;
    // The last digit of this is the smallest FP16 number.
    constexpr double kRounder = 0x1p28;
    const auto wide = static_cast<double>(number), size = std::abs(wide);
    const auto whole = std::bit_cast<uint64_t>(size);
    const uint64_t normal =
        std::min<uint64_t>((whole - kExponentShift + kBelowHalfStep + (whole >> 42 & 1)) >> 42, kInfinity);
    const uint64_t tiny = std::bit_cast<uint64_t>(size + kRounder) - std::bit_cast<uint64_t>(kRounder);
    const uint64_t rest = std::isnan(wide) ? kNan : size < 0x1p-14 ? tiny : normal;
    bits_ = static_cast<uint16_t>(rest | (std::signbit(wide) ? kSign : 0U));
  }

  template <typename Number>
  explicit operator Number() const {
    constexpr uint32_t kSmallestNormal = 0x400;
    const uint32_t rest = bits_ & (kSign - 1), shift = rest >= kInfinity ? 255 - 31 : 127 - 15;
    const float size = rest < kSmallestNormal ? static_cast<float>(rest) * 0x1p-24F
                                              : std::bit_cast<float>((rest << 13) + (shift << 23));
    return static_cast<Number>(std::bit_cast<float>(std::bit_cast<uint32_t>(size) | (bits_ & kSign) << 16));
  }

 private:
  static constexpr uint32_t kSign = 0x8000, kInfinity = 0x7C00, kNan = 0x7E00;
  uint16_t bits_;
};

// Turns float32 into FP16 with the processor's vectors, saturating. Gives how many it has done, which may be none.
int64_t to_halves_in_vectors(const std::byte* from, int64_t count, std::byte* to);

}  // namespace hexglass
