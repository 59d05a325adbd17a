#include "program/logarithms.h"

#include <cmath>

#include "program/arithmetic.h"

namespace hexglass {
namespace {

// log(1 + exp(-|x|)). FP16 would round a small power away in the sum with 1, so this is a polynomial in the power,
// whose relative error is below 5e-4.
Value softplus_excess(Value x) {
  const Value power = exp(abs(x) * -1);
  return power * (((power * -0.07818977 + 0.26069988) * power + -0.48969734) * power + 1);
}

// For an x whose maximum is 0, so that the sum lies between 1 and the number of its terms.
Value log_sum_exp_of_shifted(Value x, const Axes& axes) {
  const auto count = static_cast<double>(element_count(permuted(x.shape(), axes)));
  const Value powers = exp(x), of_sum = elementwise(OpType::ElementWiseLog, {reduce(OpType::ReduceSum, powers, axes)});
  if (count < kLargestHalf) return of_sum;
  const Value mean = reduce(OpType::ReduceMean, powers, axes);
  return select(mean > kLargestHalf / 2 / count, elementwise(OpType::ElementWiseLog, {mean}) + std::log(count), of_sum);
}

}  // namespace

Value softplus(Value x) { return elementwise(OpType::Relu, {x}) + softplus_excess(x); }

Value log_add_exp(Value a, Value b) { return maximum(a, b) + softplus_excess(a - b); }

Value log_sum_exp(Value x, const Axes& axes) {
  if (element_count(permuted(x.shape(), axes)) == 1) return x;
  const Value largest = reduce(OpType::ReduceMax, x, axes);
  return largest + log_sum_exp_of_shifted(x - largest, axes);
}

// QNN's LogSoftmax is wrong on short axes, and for values far from zero.
Value log_softmax(Value x) {
  const Axes last = {x.rank() - 1};
  const Value shifted = x - reduce(OpType::ReduceMax, x, last);
  return shifted - log_sum_exp_of_shifted(shifted, last);
}

}  // namespace hexglass
