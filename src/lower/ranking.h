#pragma once

#include "program/builder.h"

namespace hexglass {

// The index of the first largest element along an axis, which stays in the shape as a one.
Value arg_max(Value x, int64_t axis);

}  // namespace hexglass
