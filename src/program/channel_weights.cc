#include "program/channel_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/weights.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

// The entry of `cells`, which are scales or zero points, for each channel; nothing if a channel has several.
std::optional<std::vector<double>> for_each_channel(const QuantizedWeights& weights, const Constant& cells,
                                                    int64_t axis) {
  if (cells.size() != cells.shape()[axis]) return std::nullopt;
  const std::vector<double> numbers = cells.numbers();
  std::vector<double> entries(weights.stored.shape()[axis]);
  for (size_t channel = 0; channel < entries.size(); ++channel)
    entries[channel] = numbers[channel / weights.block[axis]];
  return entries;
}

// Calls `action(index, channel, number)` for each element of a float32 tensor.
template <typename Action>
void for_each_weight(const std::byte* from, const Shape& shape, int64_t axis, Action action) {
  const int64_t inner = element_count(shape, axis + 1, std::ssize(shape)), count = element_count(shape);
  for (int64_t index = 0; index < count; ++index) {
    float number = 0;
    std::memcpy(&number, from + index * sizeof number, sizeof number);
    action(index, index / inner % shape[axis], number);
  }
}

// The finest scale that holds `range` in 8 bits, and of which `step` is a multiple if any is.
double fitting_scale(RealRange range, double step) {
  const auto fits = [&](double scale) { return range.low / scale > -128.25 && range.high / scale < 127.25; };
  if (range.largest_size() == 0) return 0;
  if (!(step > 0 && fits(step))) return std::max(range.low / INT8_MIN, range.high / INT8_MAX);
  while (fits(step / 2)) step /= 2;
  return step;
}

}  // namespace

std::optional<Value> stored_channel_weights(Value weights, int64_t axis) {
  const QuantizedWeights* stored = weights.constant().value().stored_form();
  if (stored == nullptr || element_size(stored->stored.type()) != 1) return std::nullopt;
  const std::optional<std::vector<double>> scales = for_each_channel(*stored, stored->scales, axis);
  if (!scales || !std::ranges::all_of(*scales, [](double scale) { return scale > 0; })) return std::nullopt;

  const std::vector<double> zero_points = for_each_channel(*stored, stored->zero_points, axis).value();
  const bool is_shared = std::ranges::count(zero_points, zero_points[0]) == std::ssize(zero_points);
  // Values of 4 bits have room in a byte to move any zero point to the middle.
  const double zero = is_shared && stored->bits != 0 ? zero_points[0] : stored->middle();
  Encoding encoding{{scales->begin(), scales->end()}, {}, axis, {}, zero == stored->middle() ? stored->bits : 0};
  for (const double zero_point : zero_points) encoding.zero_points.push_back(static_cast<int32_t>(zero_point - zero));
  Builder& builder = weights.builder();
  if (std::ranges::count(zero_points, zero) != std::ssize(zero_points) && builder.guard("channel_zero_points"))
    return std::nullopt;
  return builder.constant(stored->stored.mapped(ElementType::int8, 1, -zero), encoding);
}

RoundedWeights rounded_channel_weights(Value weights, int64_t axis, const std::vector<double>& least_scales) {
  const QuantizedWeights* stored = weights.constant().value().stored_form();
  const Constant real = stored != nullptr ? dequantized(*stored, ElementType::float32)
                                          : weights.constant()->converted(ElementType::float32);
  const Shape& shape = weights.shape();
  const Bytes bytes = real.bytes();
  std::vector<RealRange> ranges(shape[axis], {0, 0});
  for_each_weight(bytes.view.data(), shape, axis, [&](int64_t, int64_t channel, double number) {
    require(std::isfinite(number), "one of its weights is {}", number);
    ranges[channel] = {std::min(ranges[channel].low, number), std::max(ranges[channel].high, number)};
  });
  const auto steps = stored != nullptr ? for_each_channel(*stored, stored->scales, axis) : std::nullopt;
  std::vector<float> scales;
  for (size_t channel = 0; channel < ranges.size(); ++channel) {
    const double fitting = fitting_scale(ranges[channel], steps ? std::abs((*steps)[channel]) : 0);
    scales.push_back(static_cast<float>(std::max(fitting, least_scales[channel])));
  }

  const auto whole = [scales](int64_t channel, float number) { return std::nearbyint(number / scales[channel]); };
  const auto rest = [scales, whole](int64_t channel, float number) {
    return number - whole(channel, number) * scales[channel];
  };
  double energy = 0;
  std::vector<double> lost(ranges.size());
  for_each_weight(bytes.view.data(), shape, axis, [&](int64_t, int64_t channel, float number) {
    energy += std::pow(number, 2);
    lost[channel] += std::pow(rest(channel, number), 2);
  });

  const double worst = std::ranges::max(lost) * static_cast<double>(lost.size());

  const std::string recipe = fmt::format("axis {} by {}", axis, digest_of(std::as_bytes(std::span(scales))));
  const auto derived = [&]<typename Element>(ElementType type, Element, const char* name, auto function) {
    return real.derived({type, shape}, name + recipe, [=](const std::byte* from, std::byte* to) {
      for_each_weight(from, shape, axis, [&](int64_t index, int64_t channel, float number) {
        reinterpret_cast<Element*>(to)[index] = static_cast<Element>(function(channel, number));
      });
    });
  };
  Builder& builder = weights.builder();
  return {builder.constant(derived(ElementType::int8, int8_t{}, "round ", whole),
                           Encoding{scales, std::vector<int32_t>(scales.size()), axis}),
          builder.constant(derived(ElementType::float32, float{}, "rest of ", rest)), energy > 0 ? worst / energy : 0};
}

}  // namespace hexglass
