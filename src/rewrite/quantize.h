#pragma once

#include "program/builder.h"

namespace hexglass {

// Turns a unit's float ops between Dequantize and Quantize into quantised ops. Throws Unsupported where that needs a
// scale that the model does not give, or an op that HTP gets wrong; the float program is right all the same.
Program quantized(const Program& source);

// Weights in the form that HTP's convolutions and matrix products take, where `axis` is that of the output channels.
// With float activations only symmetric 8-bit weights will do, and they may be in blocks.
Value stored_weights(Value weights, int64_t axis, bool for_float);

// The axis of the output channels in the weights (input 1) of `op`; nothing for an op without weights.
std::optional<int64_t> weight_axis(const Op& op, int64_t weight_rank);

}  // namespace hexglass
