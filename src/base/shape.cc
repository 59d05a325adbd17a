#include "base/shape.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace hexglass {
namespace {

int64_t saturating_product(int64_t a, int64_t b) {
  // Nine tenths of the range leave room for the rounding of doubles.
  return std::abs(static_cast<double>(a) * static_cast<double>(b)) > 0.9 * 0x1p63 ? INT64_MAX : a * b;
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, saturating_product);
}

int64_t element_count(const Shape& shape, int64_t begin, int64_t end) {
  return element_count(std::span(shape).subspan(begin, end - begin));
}

Shape strides_of(const Shape& shape) {
  Shape strides;
  for (int64_t axis = 1; axis <= std::ssize(shape); ++axis)
    strides.push_back(element_count(shape, axis, std::ssize(shape)));
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const int64_t rank = std::max(std::ssize(a), std::ssize(b));
  Shape result = padded_to_rank(a, rank);
  const Shape other = padded_to_rank(b, rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    require(other[axis] == 1 || other[axis] == result[axis], "the shapes {} and {} do not broadcast", a, b);
  }
  return result;
}

Shape padded_to_rank(Shape shape, int64_t rank) {
  if (std::ssize(shape) < rank) shape.insert(shape.begin(), rank - std::ssize(shape), 1);
  return shape;
}

Axes axis_range(int64_t begin, int64_t end) {
  Axes axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Shape permuted(const Shape& items, const Axes& permutation) {
  Shape result;
  for (const int64_t axis : permutation) result.push_back(items.at(axis));
  return result;
}

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result.at(permutation[axis]) = axis;
  return result;
}

int64_t TensorType::bytes() const {
  return saturating_product(element_count(shape), static_cast<int64_t>(element_size(type)));
}

std::string format_as(const TensorType& tensor) {
  return fmt::format("{}[{}]{}", tensor.type, fmt::join(tensor.shape, ","),
                     tensor.encoding ? format_as(*tensor.encoding) : "");
}

}  // namespace hexglass
