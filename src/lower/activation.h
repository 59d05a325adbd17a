#pragma once

#include "program/builder.h"

namespace hexglass {

Value gelu(Value x);
Value sigmoid(Value x);
Value tanh(Value x);
Value elu(Value x, double alpha);
// Of beta * x.
Value softmax_of_last_axis(Value x, double beta = 1);

}  // namespace hexglass
