#include "runtime/sample.h"

#include <algorithm>

namespace hexglass {

HeldTensor HeldTensor::zeros(TensorType tensor, size_t bytes) {
  // The host takes a null pointer for no tensor at all.
  const auto storage = std::make_shared<std::vector<std::byte>>(bytes + 1);
  return {{std::move(tensor), storage->data(), bytes}, storage};
}

HeldTensor HeldTensor::copy_of(const Buffer<const void>& buffer) {
  HeldTensor copy = zeros(buffer.tensor, buffer.bytes);
  std::copy_n(static_cast<const std::byte*>(buffer.data), buffer.bytes,
              static_cast<std::byte*>(const_cast<void*>(copy.data)));
  return copy;
}

Sample::Sample(Inputs inputs, std::vector<ElementType> output_types, bool is_from_host)
    : inputs_(std::move(inputs)), output_types_(std::move(output_types)), is_from_host_(is_from_host) {}

Buffer<void> Sample::output(size_t position, const Shape& shape) {
  if (!results_.contains(position)) {
    const TensorType tensor{output_types_.at(position), shape};
    results_.emplace(
        position, HeldTensor::zeros(tensor, is_4_bit(tensor.type) ? (element_count(shape) + 1) / 2 : tensor.bytes()));
  }
  const HeldTensor& result = results_.at(position);
  return {result.tensor, const_cast<void*>(result.data), result.bytes};
}

}  // namespace hexglass
