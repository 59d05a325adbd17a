#include "runtime/integers.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/findings.h"

namespace hexglass {
namespace {

template <typename Integer>
std::vector<int32_t> checked_int32(const std::string& name, const Buffer<const void>& input, Reach& reach) {
  const std::span numbers(static_cast<const Integer*>(input.data), element_count(input.tensor.shape));
  std::vector<int32_t> narrow(numbers.size());
  int32_t low = 0, high = 0;
  uint64_t excess = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    narrow[i] = static_cast<int32_t>(numbers[i]);
    low = std::min(low, narrow[i]);
    high = std::max(high, narrow[i]);
    excess |= std::is_signed_v<Integer> ? (static_cast<uint64_t>(numbers[i]) + 0x80000000) >> 32 : numbers[i] >> 31;
  }
  reach = {static_cast<double>(high), -static_cast<double>(low)};
  if (excess == 0) return narrow;
  const auto large = std::ranges::find_if_not(numbers, [](Integer number) { return std::in_range<int32_t>(number); });
  const std::string text =
      fmt::format("'{}' holds {} at element {}, and the NPU computes with 32-bit integers ({} to {})", name, *large,
                  large - numbers.begin(), INT32_MIN, INT32_MAX);
  throw AlarmedFailure(text + ". Keep the nodes that read it on the CPU with the option cpu_nodes.",
                       {.kind = Alarm::Kind::out_of_range_input, .text = text, .input = name});
}

// HTP converts a large tensor in tiles, and joins some of them through float32. One number that no float32 holds shows
// that it did not, and round numbers, such as a billion that marks a gap, show nothing.
template <typename Integer>
void check_kept_digits(const std::string& name, std::span<const Integer> numbers) {
  constexpr int64_t kLargestExact = 1 << 24;
  std::set<int64_t> suspects;
  for (const int64_t number : numbers) {
    if (number > -kLargestExact && number < kLargestExact) continue;
    if (static_cast<double>(static_cast<float>(number)) != static_cast<double>(number)) return;
    if (number % (1 << 16) != 0 && number % 100'000 != 0) suspects.insert(number);
  }
  // Few small results are tiled, so there it takes more than chance would give.
  constexpr size_t kLargestTile = 512, kEnoughForSmall = 16;
  if (suspects.size() < (numbers.size() > kLargestTile ? 1 : kEnoughForSmall)) return;
  fail(
      "'{}' holds numbers beyond {}, whose last digits a precompiled graph can lose when it converts int64. Use int32 "
      "inputs and outputs, or compile with the option cpu_nodes for the node that computes it.",
      name, kLargestExact);
}

}  // namespace

std::vector<int32_t> as_int32(const std::string& name, const Buffer<const void>& input, Reach& reach) {
  if (input.tensor.type == ElementType::int64) return checked_int32<int64_t>(name, input, reach);
  return input.tensor.type == ElementType::uint64 ? checked_int32<uint64_t>(name, input, reach)
                                                  : checked_int32<uint32_t>(name, input, reach);
}

void widen_into(const Buffer<void>& output, const std::vector<int32_t>& numbers) {
  if (output.tensor.type == ElementType::uint32) {
    std::ranges::copy(numbers, static_cast<int32_t*>(output.data));
  } else {
    std::ranges::copy(numbers, static_cast<int64_t*>(output.data));
  }
}

void check_converted(const std::string& name, const Buffer<void>& output) {
  const ElementType type = output.tensor.type;
  const size_t count = element_count(output.tensor.shape);
  if (type == ElementType::int32) return check_kept_digits<int32_t>(name, {static_cast<int32_t*>(output.data), count});
  if (type != ElementType::int64 && type != ElementType::uint64) return;
  const std::span numbers(static_cast<int64_t*>(output.data), count);
  // HTP widens the lowest int32 without its sign.
  if (type == ElementType::int64) std::ranges::replace(numbers, -int64_t{INT32_MIN}, int64_t{INT32_MIN});
  check_kept_digits<int64_t>(name, numbers);
}

}  // namespace hexglass
