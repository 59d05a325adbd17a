#pragma once

#include "lower/lowering.h"

namespace hexglass {

// ONNX's Conv of these operands, with the node's attributes and output shape.
Value convolve(Lowering& op, Value x, Value weights, const std::optional<Value>& bias);

}  // namespace hexglass
