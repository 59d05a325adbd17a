// Encodings of activations, and the way from one to another.
#pragma once

#include "program/builder.h"

namespace hexglass {

struct RealRange {
  double low, high;

  double largest_size() const { return high > -low ? high : -low; }
};

// The lowest and highest real number that the tensor can hold.
RealRange real_range(const TensorType& tensor);

// The real number between neighbouring integers of a tensor that has one scale.
double step_of(const TensorType& tensor);

// The same real numbers in an unsigned type of `size` bytes, which is no less than the tensor's.
TensorType as_unsigned(const TensorType& tensor, size_t size);
TensorType as_unsigned(const TensorType& tensor);

// The finest encoding of the unsigned type of `like` that holds `range`, which includes zero.
TensorType covering(const TensorType& like, RealRange range);

// Refuses a 16-bit op whose result has steps that are `factor` times finer than its input, if HTP cannot do that.
void require_no_overflow(Builder& builder, double factor);

// `x` in the type and encoding of `form`. A constant may be float.
Value requantized(Value x, const TensorType& form);

// A quantised value as it is, and a float constant as an unsigned one, where that loses nothing.
Value as_activation(Value x);

// The value of a constant whose elements are all the same.
std::optional<double> uniform_value(Value x);

}  // namespace hexglass
