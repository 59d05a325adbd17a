// A quantised operator is lowered as Dequantize, the float op, and Quantize. rewrite/quantize.h then makes one
// quantised op of that where it can.
#pragma once

#include "lower/lowering.h"

namespace hexglass {

// How a scale and its zero point lie along a tensor, as in DequantizeLinear.
struct ScaleLayout {
  int64_t axis = 1;
  int64_t block_size = 0;
};

// The real values of input `index`, whose scale and zero point are the two inputs after it.
Value dequantized_input(Lowering& op, size_t index, ScaleLayout layout = {}, ElementType type = ElementType::float32);

// `x` in the type and encoding of `stored`. `is_quantized` is that of the lowering.
Value quantized_as(Value x, const TensorType& stored, bool is_quantized);

// Gives `x` as the node's output, quantised with the scale at input `scale_index` and the zero point after it.
void quantized_output(Lowering& op, Value x, size_t scale_index, ScaleLayout layout = {});

}  // namespace hexglass
