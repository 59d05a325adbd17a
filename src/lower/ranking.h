#pragma once

#include "program/builder.h"

namespace hexglass {

// The index of the first largest element along an axis, which stays in the shape as a one.
Value arg_max(Value x, int64_t axis);

// The positions of the `count` elements of the highest class in each row, and within a class the earliest first.
// Classes are 0 to `classes` - 1.
Value best_positions(Value class_of_each, int64_t classes, int64_t count);

}  // namespace hexglass
