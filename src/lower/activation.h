#pragma once

#include "program/builder.h"

namespace hexglass {

Value sigmoid(Value x);
Value tanh(Value x);
Value elu(Value x, double alpha);
Value softplus(Value x);
// Of beta * x.
Value softmax_of_last_axis(Value x, double beta = 1);

}  // namespace hexglass
