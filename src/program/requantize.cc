#include "program/requantize.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/weights.h"

namespace hexglass {

RealRange real_range(const TensorType& tensor) {
  const auto real = [&](int64_t stored) {
    return static_cast<double>(stored - tensor.encoding.value().zero_point()) * step_of(tensor);
  };
  return {real(range_of(tensor.type).low), real(range_of(tensor.type).high)};
}

double step_of(const TensorType& tensor) { return tensor.encoding.value().scale(); }

TensorType as_unsigned(const TensorType& tensor, size_t size) {
  const int64_t factor = size > element_size(tensor.type) ? 256 : 1;
  return {size == 1 ? ElementType::uint8 : ElementType::uint16, tensor.shape,
          Encoding::of(step_of(tensor) / static_cast<double>(factor),
                       (tensor.encoding.value().zero_point() - range_of(tensor.type).low) * factor)};
}

TensorType as_unsigned(const TensorType& tensor) { return as_unsigned(tensor, element_size(tensor.type)); }

TensorType covering(const TensorType& like, RealRange range) {
  const double step = (range.high - range.low) / static_cast<double>(range_of(like.type).high);
  return {like.type, like.shape, Encoding::of(step, std::llround(-range.low / step))};
}

void require_no_overflow(Builder& builder, double factor) {
  if (factor > 0x1p13 && builder.guard("fine_result_16_bit"))
    refuse("its result has steps over 8,192 times finer than its input, which overflows HTP's 16-bit kernels");
}

Value requantized(Value x, const TensorType& form) {
  const TensorType result = form.with_shape(x.shape());
  if (result == x.tensor()) return x;
  const Encoding from = x.encoding().value_or(Encoding::of(1, 0)), &to = result.encoding.value();
  const double factor = from.scale() / to.scale();
  if (x.constant()) {
    const double offset = static_cast<double>(to.zero_point()) - static_cast<double>(from.zero_point()) * factor;
    return x.builder().constant(x.constant()->mapped(result.type, factor, offset), to);
  }
  Builder& builder = x.builder();
  const bool has_16_bits = std::max(element_size(x.type()), element_size(result.type)) == 2;
  if (has_16_bits) require_no_overflow(builder, element_size(x.type()) == 2 ? factor : factor / 4);
  return builder.emit(OpType::Convert, {x}, result, {{"dynamic_input_data", false}, {"dynamic_output_data", false}});
}

Value as_activation(Value x) {
  if (!is_float(x.type())) return x;
  const QuantizedWeights* weights = x.constant()->stored_form();
  if (weights != nullptr && weights->scales.size() == 1 && is_small_integer(weights->stored.type())) {
    const double scale = weights->scales.numbers()[0];
    require(scale > 0, "its constant has the scale {}", scale);
    const Value stored = x.builder().constant(weights->stored, Encoding::of(scale, weights->zero_points.integers()[0]));
    return requantized(stored, as_unsigned(stored.tensor()));
  }
  const std::optional<double> number = uniform_value(x);
  require(number && std::abs(*number) < 1e15, "one of its constants is not quantised per tensor");
  const double scale = std::abs(*number) < 1e-20 ? 1 : std::abs(*number) / 255;
  return requantized(x, {ElementType::uint8, {}, Encoding::of(scale, *number < 0 ? 255 : 0)});
}

std::optional<double> uniform_value(Value x) {
  if (!x.constant()) return std::nullopt;
  const std::vector<double> numbers = x.constant()->numbers();
  return std::ranges::count(numbers, numbers.at(0)) == std::ssize(numbers) ? std::optional(numbers[0]) : std::nullopt;
}

}  // namespace hexglass
