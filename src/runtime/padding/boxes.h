// Moves parts of tensors about.
#pragma once

#include "runtime/sample.h"

namespace hexglass {

// Copies the elements that lie within `extents` of `from_corner` to `to_corner`. An empty corner is the origin.
void copy_box(const Buffer<const void>& from, Shape from_corner, const Buffer<void>& to, Shape to_corner,
              const Shape& extents);

// A tensor with `number` in every element.
HeldTensor filled_tensor(const TensorType& tensor, double number);

// For a tensor that has just been made, and that nobody else holds yet.
Buffer<void> writable(const HeldTensor& tensor);

std::vector<double> numbers_in(const Buffer<const void>& tensor);

}  // namespace hexglass
