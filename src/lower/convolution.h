#pragma once

#include "lower/lowering.h"

namespace hexglass {

// ONNX's Conv of these operands, with the node's attributes. Its shape is `result`, or else the node's output's.
Value convolve(Lowering& op, Value x, Value weights, const std::optional<Value>& bias,
               const std::optional<Shape>& result = std::nullopt);

}  // namespace hexglass
