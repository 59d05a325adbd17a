#include "base/weights.h"

#include <algorithm>

#include "base/error.h"

namespace hexglass {
namespace {

// Calls `action(first, count, cell)` for each run of elements that share a scale, where `cell` is its position.
template <typename Action>
void for_each_run(const QuantizedWeights& weights, size_t axis, int64_t element, int64_t cell, Action& action) {
  if (weights.block.empty()) return action(0, 1, 0);
  const int64_t extent = weights.stored.shape()[axis], cells = weights.scales.shape()[axis],
                block = weights.block[axis];
  if (axis + 1 < weights.block.size()) {
    for (int64_t index = 0; index < extent; ++index)
      for_each_run(weights, axis + 1, element * extent + index, cell * cells + index / block, action);
    return;
  }
  for (int64_t run = 0; run * block < extent; ++run)
    action(element * extent + run * block, std::min(block, extent - run * block), cell * cells + run);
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
  const Constant zeros = is_shared
                             ? Constant::filled({ElementType::int32, grid}, zero_points ? zero_points->numbers()[0] : 0)
                             : *zero_points;
  return {stored, scales.reshaped(grid), zeros.reshaped(grid), block, bits};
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
  const auto fill = [weights](const std::byte* from, std::byte* to) {
    const std::vector<double> scales = weights.scales.numbers();
    const std::vector<int64_t> zero_points = weights.zero_points.integers();
    auto dequantize = [&](int64_t first, int64_t count, int64_t cell) {
      const auto zero = static_cast<double>(zero_points[cell]);
      const double scale = scales[cell];
      for (int64_t i = first; i < first + count; ++i)
        reinterpret_cast<float*>(to)[i] =
            static_cast<float>((reinterpret_cast<const int32_t*>(from)[i] - zero) * scale);
    };
    for_each_run(weights, 0, 0, 0, dequantize);
  };
  // Not converted(), which would pass an int32 on as it is, perhaps unaligned.
  const Constant wide = weights.stored.mapped(ElementType::int32, 1, 0);
  return wide.derived({ElementType::float32, wide.shape()}, recipe, fill).converted(type).stored_as(weights);
}

Constant unpacked(const Constant& bytes, const Shape& shape, bool is_signed) {
  const int64_t count = element_count(shape);
  require(bytes.size() >= (count + 1) / 2, "its 4-bit constant is too short for the shape {}", shape);
  const auto fill = [=](const std::byte* from, std::byte* to) {
    for (int64_t i = 0; i < count; ++i) {
      const int nibble = std::to_integer<int>(from[i / 2]) >> (i % 2 * 4) & 0xF;
      to[i] = static_cast<std::byte>(is_signed && nibble >= 8 ? nibble - 16 : nibble);
    }
  };
  return bytes.derived({is_signed ? ElementType::int8 : ElementType::uint8, shape},
                       fmt::format("unpack {} {}", count, is_signed), fill);
}

}  // namespace hexglass
