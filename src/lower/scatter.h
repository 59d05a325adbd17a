#pragma once

#include "program/builder.h"

namespace hexglass {

// The matrix `x` with row `rows[i]` replaced by row i of `updates`, or combined with it by one of ONNX's reductions.
Value scatter_rows(Value x, Value rows, Value updates, const std::string& reduction = "none");

}  // namespace hexglass
