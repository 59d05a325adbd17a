// Logarithms of sums of powers, in forms whose steps stay within FP16's range.
#pragma once

#include "program/builder.h"

namespace hexglass {

// log(1 + exp(x))
Value softplus(Value x);
// log(exp(a) + exp(b))
Value log_add_exp(Value a, Value b);
// log(sum(exp(x))) over `axes` (sorted), which stay in the shape as ones.
Value log_sum_exp(Value x, const Axes& axes);
// Over the last axis.
Value log_softmax(Value x);

}  // namespace hexglass
