#include "passes/range/weight_sizes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/weights.h"

namespace hexglass {
namespace {

// Sums are kept apart in this many lanes, since the compiler may not reorder one.
constexpr int64_t kSumLanes = 16;
using Lanes = std::array<float, kSumLanes>;

float lane_total(const Lanes& lanes) {
  float sum = 0;
  for (const float lane : lanes) sum += lane;
  return sum;
}

// Reads a float constant in stretches, each padded with zeros to whole lanes.
class FloatReader {
 public:
  explicit FloatReader(const Constant& constant)
      : is_half_(constant.type() == ElementType::float16),
        bytes_((is_half_ ? constant : constant.converted(ElementType::float32)).bytes()) {}

  std::span<const float> read(int64_t first, int64_t count) {
    stretch_.resize((count + kSumLanes - 1) / kSumLanes * kSumLanes);
    std::fill(stretch_.begin() + count, stretch_.end(), 0.0F);
    if (!is_half_) {
      std::memcpy(stretch_.data(), &bytes_.view[first * sizeof(float)], count * sizeof(float));
      return stretch_;
    }
    const std::byte* from = &bytes_.view[first * sizeof(uint16_t)];
    for (int64_t i = 0; i < count; ++i) {
      uint16_t half = 0;
      std::memcpy(&half, from + i * sizeof half, sizeof half);
      // An infinity becomes 65,536, which is beyond the range all the same.
      stretch_[i] = std::bit_cast<float>((half & 0x8000U) << 16 | (half & 0x7FFFU) << 13) * 0x1p112F;
    }
    return stretch_;
  }

 private:
  bool is_half_;
  Bytes bytes_;
  std::vector<float> stretch_;
};

// From the scales alone, so that a large table is not dequantised for this.
WeightSizes sizes_of_stored(const QuantizedWeights& weights) {
  const WeightSizes scales = sizes_of(weights.scales);
  const double steps = std::ldexp(1, weights.bits != 0 ? weights.bits : 8);
  const double largest = scales.largest() * (steps + sizes_of(weights.zero_points).largest());
  // HTP holds the scales in FP16, and so their digits are what a smaller factor would cost.
  return {-largest, largest, scales.typical * 8};
}

std::vector<float> repeated_to(const std::vector<float>& numbers, size_t length) {
  std::vector<float> result((length + kSumLanes - 1) / kSumLanes * kSumLanes);
  for (size_t i = 0; i < length && !numbers.empty(); ++i) result[i] = numbers[i % numbers.size()];
  return result;
}

}  // namespace

WeightSizes sizes_of(const Constant& constant, bool skips_masks) {
  constexpr int64_t kStretch = 1 << 12;
  const QuantizedWeights* stored = constant.stored_form();
  if (stored != nullptr && element_size(stored->stored.type()) == 1) return sizes_of_stored(*stored);
  const float floor = skips_masks ? -kLargestHalf : NAN;
  FloatReader reader(constant);
  Lanes low, high;
  low.fill(INFINITY);
  high.fill(-INFINITY);
  double energy = 0;
  for (int64_t first = 0; first < constant.size(); first += kStretch) {
    const int64_t count = std::min(kStretch, constant.size() - first);
    const float* numbers = reader.read(first, count).data();
    Lanes squares{};
    const auto take = [&](int64_t lane, float given) {
      const float number = given <= floor ? 0 : given;
      low[lane] = number < low[lane] ? number : low[lane];
      high[lane] = number > high[lane] ? number : high[lane];
      squares[lane] += number * number;
    };
    int64_t i = 0;
    for (; i + kSumLanes <= count; i += kSumLanes) {
      for (int64_t lane = 0; lane < kSumLanes; ++lane) take(lane, numbers[i + lane]);
    }
    for (; i < count; ++i) take(0, numbers[i]);
    energy += lane_total(squares);
  }
  if (std::isnan(energy)) return {-INFINITY, INFINITY, INFINITY};
  return {std::ranges::min(low), std::ranges::max(high), std::sqrt(energy / static_cast<double>(constant.size()))};
}

std::vector<float> largest_products(const Constant& weights, int64_t channels, bool has_channels_last,
                                    const RowBound& row) {
  const int64_t depth = weights.size() / channels;
  const std::vector<float> scales = repeated_to(row.scales, depth), offsets = repeated_to(row.offsets, depth);
  FloatReader reader(weights);
  // Of sizes or of squares, and of the offsets' products.
  std::vector<float> sums(channels), shifts(channels);
  const bool is_ball = row.radius > 0;
  for (int64_t index = 0; has_channels_last && index < depth; ++index) {
    const float* numbers = reader.read(index * channels, channels).data();
    const float scale = scales[index], offset = offsets[index];
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float term = numbers[channel] * scale;
      sums[channel] += std::abs(term) * (is_ball ? std::abs(term) : 1);
      shifts[channel] += numbers[channel] * offset;
    }
  }
  for (int64_t channel = 0; !has_channels_last && channel < channels; ++channel) {
    const std::span<const float> numbers = reader.read(channel * depth, depth);
    Lanes sizes{}, squares{}, shift{};
    for (size_t first = 0; first < numbers.size(); first += kSumLanes) {
      for (size_t lane = 0; lane < kSumLanes; ++lane) {
        const float term = numbers[first + lane] * scales[first + lane];
        sizes[lane] += std::abs(term);
        squares[lane] += term * term;
        shift[lane] += numbers[first + lane] * offsets[first + lane];
      }
    }
    sums[channel] = lane_total(is_ball ? squares : sizes);
    shifts[channel] = lane_total(shift);
  }
  // Each repeat of the row is another u.
  const float radius = row.radius * std::sqrt(static_cast<float>(depth) / static_cast<float>(row.scales.size()));
  for (int64_t channel = 0; is_ball && channel < channels; ++channel)
    sums[channel] = radius * std::sqrt(sums[channel]) + std::abs(shifts[channel]);
  return sums;
}

}  // namespace hexglass
