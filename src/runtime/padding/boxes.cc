#include "runtime/padding/boxes.h"

#include <cstring>

namespace hexglass {

void copy_box(const Buffer<const void>& from, Shape from_corner, const Buffer<void>& to, Shape to_corner,
              const Shape& extents) {
  if (element_count(extents) == 0) return;
  from_corner.resize(extents.size());
  to_corner.resize(extents.size());
  // The last axes, which both sides have whole, and one more make a run of bytes.
  size_t outer = extents.size(), run = element_size(from.tensor.type);
  for (bool is_whole = true; is_whole && outer > 0;) {
    run *= extents[--outer];
    is_whole = extents[outer] == from.tensor.shape[outer] && extents[outer] == to.tensor.shape[outer];
  }
  Shape index(extents.size());
  const auto offset = [&](const TensorType& tensor, const Shape& corner) {
    int64_t elements = 0;
    for (size_t axis = 0; axis < index.size(); ++axis)
      elements = elements * tensor.shape[axis] + corner[axis] + index[axis];
    return elements * element_size(tensor.type);
  };
  for (int64_t left = element_count(std::span(extents).first(outer)); left > 0; --left) {
    std::memcpy(static_cast<std::byte*>(to.data) + offset(to.tensor, to_corner),
                static_cast<const std::byte*>(from.data) + offset(from.tensor, from_corner), run);
    for (size_t axis = outer; axis-- > 0 && ++index[axis] == extents[axis];) index[axis] = 0;
  }
}

HeldTensor filled_tensor(const TensorType& tensor, double number) {
  if (number == 0 || element_count(tensor.shape) == 0) return HeldTensor::zeros(tensor, tensor.bytes());
  const Bytes bytes = Constant::filled(tensor, number).bytes();
  return HeldTensor::copy_of({tensor, bytes.view.data(), bytes.view.size()});
}

Buffer<void> writable(const HeldTensor& tensor) {
  return {tensor.tensor, const_cast<void*>(tensor.data), tensor.bytes};
}

std::vector<double> numbers_in(const Buffer<const void>& tensor) {
  return Constant::view(tensor.tensor, tensor.data).numbers();
}

}  // namespace hexglass
