// Reductions of floats whose plain form would leave FP16's range on the way. `axes` are sorted, and stay as ones.
#pragma once

#include "program/builder.h"

namespace hexglass {

// sqrt(mean(x^2) + epsilon)
Value root_mean_square(Value x, const Axes& axes, double epsilon);

// The number of elements that go into each result.
int64_t reduced_count(Value x, const Axes& axes);

}  // namespace hexglass
