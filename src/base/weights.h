#pragma once

#include "base/constant.h"

namespace hexglass {

// The stored form of a float constant that the model holds quantised.
struct QuantizedWeights {
  Constant stored;
  // Of the same rank as `stored`. Element i along an axis covers the elements from i * block[axis] on.
  Constant scales, zero_points;
  Shape block;
  // Set where fewer bits count than the stored type has.
  int bits = 0;

  // From ONNX's arguments of DequantizeLinear. A `block_size` of 0 means one scale, or one for each index of `axis`.
  static QuantizedWeights from_onnx(const Constant& stored, const Constant& scales,
                                    const std::optional<Constant>& zero_points, int64_t axis, int64_t block_size,
                                    int bits = 0);

  // The stored number that stands for zero in symmetric weights.
  double middle() const;

  QuantizedWeights transposed(const Axes& permutation) const;
  // Nothing if the scales do not fit the new shape.
  std::optional<QuantizedWeights> reshaped(const Shape& shape) const;
};

// The values as a constant of the float `type`, computed only on demand. It remembers its stored form.
Constant dequantized(const QuantizedWeights& weights, ElementType type);

// Values of 4 or 2 bits, packed from the low end of each byte, as one to a byte.
Constant unpacked(const Constant& bytes, const Shape& shape, bool is_signed, int bits = 4);

// The elements of a tensor in ONNX's layout, in which two of four bits share a byte. `data` must outlive the result.
Constant view_of_onnx(const TensorType& tensor, const void* data);

}  // namespace hexglass
