#pragma once

#include "program/builder.h"

namespace hexglass {

// Numbers as value * 128^exponent, so that a partial product of floats can lie outside FP16's range. Integers have no
// exponent.
class Factors {
 public:
  explicit Factors(Value x);

  Factors operator*(const Factors& other) const;
  Value value() const;

  friend Factors slice(const Factors& x, int64_t axis, int64_t begin, int64_t end);
  friend Factors concat(const std::vector<Factors>& pieces, int64_t axis);

 private:
  Factors(Value value, std::optional<Value> exponent) : value_(value), exponent_(exponent) {}
  // One step towards a value between 1/128 and 128.
  Factors rebalanced() const;

  Value value_;
  std::optional<Value> exponent_;
};

// Over `axes`, which stay in the shape as ones.
Value product_over(Value x, const Axes& axes);

}  // namespace hexglass
