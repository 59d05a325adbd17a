#include "base/weights.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace hexglass {
namespace {

// Calls `action(first, cell)` with the first element of each row, and the position of its scale.
template <typename Action>
void for_each_row(const QuantizedWeights& weights, size_t axis, int64_t element, int64_t cell, Action& action) {
  if (weights.block.empty()) return action(0, 0);
  const int64_t extent = weights.stored.shape()[axis], cells = weights.scales.shape()[axis];
  if (axis + 1 == weights.block.size()) return action(element * extent, cell * cells);
  for (int64_t index = 0; index < extent; ++index)
    for_each_row(weights, axis + 1, element * extent + index, cell * cells + index / weights.block[axis], action);
}

template <typename Stored>
void dequantize(const QuantizedWeights& weights, const std::byte* from, std::byte* to) {
  // Floats hold each difference of two bytes exactly.
  using Number = std::conditional_t<sizeof(Stored) == 1, float, double>;
  const auto numbers_of = [](const Constant& constant) {
    const std::vector<double> numbers = constant.numbers();
    return std::vector<Number>(numbers.begin(), numbers.end());
  };
  const std::vector<Number> scales = numbers_of(weights.scales), zero_points = numbers_of(weights.zero_points);
  const int64_t width = weights.block.empty() ? 1 : weights.stored.shape().back();
  const int64_t block = weights.block.empty() ? 1 : weights.block.back();
  const auto put = [=](int64_t index, Number zero_point, Number scale) {
    Stored stored;
    std::memcpy(&stored, from + index * sizeof stored, sizeof stored);
    reinterpret_cast<float*>(to)[index] = static_cast<float>((static_cast<Number>(stored) - zero_point) * scale);
  };
  auto row = [&](int64_t first, int64_t cell) {
    const Number *zero_point = &zero_points[cell], *scale = &scales[cell];
    if (block == 1) {
      for (int64_t i = 0; i < width; ++i) put(first + i, zero_point[i], scale[i]);
      return;
    }
    for (int64_t start = 0; start < width; start += block, ++zero_point, ++scale) {
      for (int64_t i = start, end = std::min(start + block, width); i < end; ++i) put(first + i, *zero_point, *scale);
    }
  };
  for_each_row(weights, 0, 0, 0, row);
}

}  // namespace

QuantizedWeights QuantizedWeights::from_onnx(const Constant& stored, const Constant& scales,
                                             const std::optional<Constant>& zero_points, int64_t axis,
                                             int64_t block_size, int bits) {
  const int64_t rank = std::ssize(stored.shape());
  Shape block = stored.shape(), grid(rank, 1);
  require(stored.size() > 0, "its quantised constant is empty");
  if (scales.size() != 1) {
    require(axis >= -rank && axis < rank, "its axis {} is out of range for {} axes", axis, rank);
    if (block_size > 0) block = Shape(rank, 1);
    block[(axis + rank) % rank] = std::max<int64_t>(block_size, 1);
    for (int64_t i = 0; i < rank; ++i) grid[i] = (stored.shape()[i] + block[i] - 1) / block[i];
  }
  const bool is_shared = !zero_points || zero_points->size() == 1;
  const ElementType zero_type =
      zero_points && is_float(zero_points->type()) ? ElementType::float32 : ElementType::int32;
  const Constant zeros =
      is_shared ? Constant::filled({zero_type, grid}, zero_points ? zero_points->numbers()[0] : 0) : *zero_points;
  return {stored, scales.reshaped(grid), zeros.reshaped(grid), block, bits};
}

double QuantizedWeights::middle() const {
  return range_of(stored.type()).low < 0 ? 0 : 1 << ((bits != 0 ? bits : 8 * element_size(stored.type())) - 1);
}

QuantizedWeights QuantizedWeights::transposed(const Axes& permutation) const {
  return {stored.transposed(permutation), scales.transposed(permutation), zero_points.transposed(permutation),
          permuted(block, permutation), bits};
}

std::optional<QuantizedWeights> QuantizedWeights::reshaped(const Shape& shape) const {
  Shape grid(shape.size(), 1), new_block = shape;
  if (scales.size() != 1) {
    // Only axes of one element may come and go.
    size_t old_axis = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      while (stored.shape().at(old_axis) == 1) ++old_axis;
      if (stored.shape()[old_axis] != shape[axis]) return std::nullopt;
      grid[axis] = scales.shape()[old_axis];
      new_block[axis] = block[old_axis++];
    }
  }
  return QuantizedWeights{stored.reshaped(shape), scales.reshaped(grid), zero_points.reshaped(grid), new_block, bits};
}

Constant dequantized(const QuantizedWeights& weights, ElementType type) {
  const std::string recipe =
      fmt::format("dequantize {} {} {} {} {}", weights.block, weights.scales.tensor(), weights.scales.digest(),
                  weights.zero_points.tensor(), weights.zero_points.digest());
  const ElementType stored_type = weights.stored.type();
  const auto fill = [=](const std::byte* from, std::byte* to) {
    (stored_type == ElementType::uint8  ? dequantize<uint8_t>
     : stored_type == ElementType::int8 ? dequantize<int8_t>
                                        : dequantize<int32_t>)(weights, from, to);
  };
  const Constant source =
      element_size(stored_type) == 1 ? weights.stored : weights.stored.converted(ElementType::int32);
  return source.derived({ElementType::float32, source.shape()}, recipe, fill).converted(type).stored_as(weights);
}

Constant unpacked(const Constant& bytes, const Shape& shape, bool is_signed, int bits) {
  const int64_t count = element_count(shape);
  require(bytes.size() >= (count - 1) / (8 / bits) + 1 || count == 0,
          "its {}-bit constant is too short for the shape {}", bits, shape);
  const auto fill = [=](const std::byte* from, std::byte* to) {
    const int levels = 1 << bits;
    for (int64_t i = 0; i < count; ++i) {
      const int value = std::to_integer<int>(from[i * bits >> 3]) >> (i * bits & 7) & (levels - 1);
      to[i] = static_cast<std::byte>(is_signed && value >= levels / 2 ? value - levels : value);
    }
  };
  return bytes.derived({is_signed ? ElementType::int8 : ElementType::uint8, shape},
                       fmt::format("unpack {} of {} bits {}", count, bits, is_signed), fill);
}

Constant view_of_onnx(const TensorType& tensor, const void* data) {
  if (!is_4_bit(tensor.type)) return Constant::view(tensor, data);
  const Constant packed = Constant::view({ElementType::uint8, {(element_count(tensor.shape) + 1) / 2}}, data);
  return unpacked(packed, tensor.shape, tensor.type == ElementType::int4);
}

}  // namespace hexglass
