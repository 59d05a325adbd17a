#pragma once

#include "program/builder.h"

namespace hexglass {

// NumPy's matmul, at any rank. `bias`, if given, is added to the result and broadcasts to it.
Value matmul(Value a, Value b, const std::optional<Value>& bias = std::nullopt);

}  // namespace hexglass
