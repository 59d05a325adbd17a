#include "runtime/run.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

namespace hexglass {
namespace {

// QNN reads and writes as many bytes as the graph says, whatever the buffer holds.
template <typename Data>
std::vector<Data*> checked_pointers(const std::vector<qnn::Endpoint>& endpoints,
                                    const std::vector<Buffer<Data>>& buffers) {
  std::vector<Data*> pointers;
  for (size_t i = 0; i < endpoints.size(); ++i) {
    if (buffers.at(i).tensor != endpoints[i].tensor) {
      fail("'{}' is {}, but the NPU's graph was compiled for {}", endpoints[i].name, buffers[i].tensor,
           endpoints[i].tensor);
    }
    pointers.push_back(buffers[i].data);
  }
  return pointers;
}

template <typename Integer>
void check_fits_int32(const std::string& name, const Buffer<const void>& input) {
  const std::span numbers(static_cast<const Integer*>(input.data), element_count(input.tensor.shape));
  const auto large = std::ranges::find_if_not(numbers, [](Integer number) { return std::in_range<int32_t>(number); });
  if (large == numbers.end()) return;
  fail(
      "'{}' holds {} at element {}, and the NPU computes with 32-bit integers ({} to {}). Keep the nodes that read it "
      "on the CPU with the option cpu_nodes.",
      name, *large, large - numbers.begin(), INT32_MIN, INT32_MAX);
}

// HTP widens FP16 to float32 with the last bit set, so 1 comes back as 1.00000012 and upsets a Floor or Less that
// follows on the CPU. No FP16 value has a bit down there.
void clear_stray_bit(std::span<float> numbers) {
  constexpr uint32_t kBelowHalfPrecision = 0xFFF;
  for (float& number : numbers) {
    const auto bits = std::bit_cast<uint32_t>(number);
    number = std::bit_cast<float>((bits & kBelowHalfPrecision) == 1 ? bits - 1 : bits);
  }
}

// HTP computes a large result in tiles, and joins some of them through float32. One number that no float32 holds shows
// that it did not.
template <typename Integer>
void check_kept_digits(const std::string& name, std::span<const Integer> numbers) {
  constexpr size_t kLargestTile = 512;
  constexpr int64_t kLargestExact = 1 << 24;
  const auto is_large = [](int64_t number) {
    return number >= kLargestExact || (number <= -kLargestExact && number != INT32_MIN);
  };
  const auto fits_float32 = [](int64_t number) {
    return static_cast<double>(static_cast<float>(number)) == static_cast<double>(number);
  };
  if (std::ranges::none_of(numbers, is_large) || !std::ranges::all_of(numbers, fits_float32)) return;
  if (numbers.size() <= kLargestTile) {
    // Few results so small are tiled, so it takes more than chance or round numbers would give.
    constexpr size_t kEnoughSuspects = 16;
    std::set<Integer> suspects;
    for (const Integer number : numbers)
      if (is_large(number) && number % (1 << 16) != 0) suspects.insert(number);
    if (suspects.size() < kEnoughSuspects) return;
  }
  fail(
      "'{}' holds numbers beyond {}, whose last digits the NPU can lose in a result of this shape. Keep the node that "
      "computes it on the CPU with the option cpu_nodes.",
      name, kLargestExact);
}

// HTP widens the lowest int32 to int64 without its sign.
void restore_lowest_integer(std::span<int64_t> numbers) {
  std::ranges::replace(numbers, -int64_t{INT32_MIN}, int64_t{INT32_MIN});
}

}  // namespace

qnn::Profiled run(const Log& log, qnn::CompiledGraph& graph, const std::vector<Buffer<const void>>& inputs,
                  const std::vector<Buffer<void>>& outputs, qnn::ProfileLevel level) {
  const std::vector<const void*> input_data = checked_pointers(graph.inputs(), inputs);
  const std::vector<void*> output_data = checked_pointers(graph.outputs(), outputs);
  for (size_t i = 0; i < input_data.size(); ++i) {
    const ElementType type = inputs[i].tensor.type;
    if (type == ElementType::int64) check_fits_int32<int64_t>(graph.inputs()[i].name, inputs[i]);
    if (type == ElementType::uint64) check_fits_int32<uint64_t>(graph.inputs()[i].name, inputs[i]);
    if (type == ElementType::uint32) check_fits_int32<uint32_t>(graph.inputs()[i].name, inputs[i]);
  }
  qnn::Profiled profiled = graph.execute(log, input_data, output_data, level);
  for (size_t i = 0; i < output_data.size(); ++i) {
    const size_t count = element_count(outputs[i].tensor.shape);
    if (graph.outputs()[i].is_widened_half) clear_stray_bit({static_cast<float*>(output_data[i]), count});
    if (outputs[i].tensor.type == ElementType::int32)
      check_kept_digits<int32_t>(graph.outputs()[i].name, {static_cast<int32_t*>(output_data[i]), count});
    if (element_size(outputs[i].tensor.type) != sizeof(int64_t)) continue;
    const std::span wide(static_cast<int64_t*>(output_data[i]), count);
    check_kept_digits<int64_t>(graph.outputs()[i].name, wide);
    if (outputs[i].tensor.type == ElementType::int64) restore_lowest_integer(wide);
  }
  return profiled;
}

}  // namespace hexglass
