// The quantised form of one float op. The inputs are quantised values or float constants, and the result is of the
// unsigned type `wanted`. Both throw Unsupported where HTP has no form that is right.
#pragma once

#include "lower/quantized_form.h"

namespace hexglass {

// For an op with a weight_axis().
Value quantized_product(const Op& op, const std::vector<Value>& inputs, const TensorType& wanted, Arithmetic chip);

// For any other that computes.
Value quantized_op(const Op& op, std::vector<Value> inputs, const TensorType& wanted, Arithmetic chip);

// The same numbers in the only 16-bit form that HTP takes for weights, with zero in the middle. That is exact for a
// tensor of 8 bits, and for a constant that leaves half of its type's range unused.
Value symmetric_16(Value weights);

// The float constant `bias` in 32 bits, at the scale that HTP takes it to have: that of `x` times that of `weights`.
Value stored_bias(Value bias, Value x, Value weights);

}  // namespace hexglass
