#pragma once

#include "program/builder.h"

namespace hexglass {

// `x` less a whole number of turns, which leaves little more than pi either way. Within 2e-3 up to 10,000, and within
// 8e-3 for every FP16 number.
Value principal_angle(Value x);

// positions * frequencies, less a whole number of turns. `frequencies` is a constant whose digits all count, and so do
// those of `positions`, which are integers or floats. The two broadcast.
Value angle_of_product(Value positions, Value frequencies);

}  // namespace hexglass
