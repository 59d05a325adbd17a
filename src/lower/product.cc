#include "lower/product.h"

#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

constexpr double kRadix = 128;

Factors halved_down(const Factors& x, int64_t axis, int64_t extent) {
  if (extent == 1) return x;
  const int64_t half = extent / 2;
  const Factors pairs = slice(x, axis, 0, half) * slice(x, axis, half, 2 * half);
  return halved_down(extent % 2 == 0 ? pairs : concat(std::vector{pairs, slice(x, axis, extent - 1, extent)}, axis),
                     axis, extent - half);
}

}  // namespace

Factors::Factors(Value x) : value_(x) {
  if (!is_float(x.type())) return;
  exponent_ = scalar(x, 0);
  // FP16's smallest number is three steps away.
  *this = rebalanced().rebalanced().rebalanced();
}

Factors Factors::rebalanced() const {
  const Value size = abs(value_), is_large = size > kRadix, is_small = size < 1 / kRadix;
  const auto either = [&](double if_large, double if_small, double otherwise) {
    return select(is_large, scalar(size, if_large), select(is_small, scalar(size, if_small), scalar(size, otherwise)));
  };
  return {value_ * either(1 / kRadix, kRadix, 1), exponent_.value() + either(1, -1, 0)};
}

Factors Factors::operator*(const Factors& other) const {
  if (!exponent_) return {value_ * other.value_, std::nullopt};
  return Factors(value_ * other.value_, *exponent_ + other.exponent_.value()).rebalanced();
}

Value Factors::value() const {
  Value x = value_;
  // After five steps either way, every value has left FP16's range.
  for (int step = 0; exponent_ && step < 5; ++step) {
    x = x *
        select(*exponent_ > step, scalar(x, kRadix), select(*exponent_ < -step, scalar(x, 1 / kRadix), scalar(x, 1)));
  }
  return x;
}

Factors slice(const Factors& x, int64_t axis, int64_t begin, int64_t end) {
  return {slice(x.value_, axis, begin, end),
          x.exponent_ ? std::optional(slice(*x.exponent_, axis, begin, end)) : std::nullopt};
}

Factors concat(const std::vector<Factors>& pieces, int64_t axis) {
  std::vector<Value> values, exponents;
  for (const Factors& piece : pieces) {
    values.push_back(piece.value_);
    if (piece.exponent_) exponents.push_back(*piece.exponent_);
  }
  return {concat(values, axis), exponents.empty() ? std::nullopt : std::optional(concat(exponents, axis))};
}

Value product_over(Value x, const Axes& axes) {
  if (element_count(permuted(x.shape(), axes)) == 1) return x;
  Factors factors(x);
  for (const int64_t axis : axes) factors = halved_down(factors, axis, x.dim(axis));
  return factors.value();
}

}  // namespace hexglass
