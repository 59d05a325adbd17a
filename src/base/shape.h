#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/encoding.h"

namespace hexglass {

using Shape = std::vector<int64_t>;
using Axes = std::vector<int64_t>;

// Saturates at the largest int64, so that an absurd shape is refused for its size and never wraps.
int64_t element_count(std::span<const int64_t> shape);

// The product of shape[begin, end).
int64_t element_count(const Shape& shape, int64_t begin, int64_t end);

// How many elements lie between neighbours along each axis.
Shape strides_of(const Shape& shape);

// The shape that NumPy's rules give; refuses shapes that do not broadcast.
Shape broadcast(const Shape& a, const Shape& b);

// `shape` with ones in front, up to `rank`.
Shape padded_to_rank(Shape shape, int64_t rank);

// begin, begin + 1, ..., end - 1.
Axes axis_range(int64_t begin, int64_t end);

// result[i] = items[permutation[i]].
Shape permuted(const Shape& items, const Axes& permutation);
Axes inverse(const Axes& permutation);

struct TensorType {
  ElementType type = ElementType::undefined;
  Shape shape;
  // Set for a quantised tensor of a program.
  std::optional<Encoding> encoding;

  TensorType with_shape(Shape other) const { return {type, std::move(other), encoding}; }
  int64_t bytes() const;
  bool operator==(const TensorType&) const = default;
};

// "float32[1,3,224,224]"
std::string format_as(const TensorType& tensor);

}  // namespace hexglass
