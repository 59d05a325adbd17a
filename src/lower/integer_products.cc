// Products of 8-bit integers with zero points: exact where the result is an integer, and in floats where it is scaled.
#include <algorithm>
#include <cmath>

#include "base/weights.h"
#include "lower/convolution.h"
#include "lower/matrix.h"
#include "lower/registry.h"
#include "lower/window.h"

namespace hexglass {
namespace {

// A scale or zero point that is one number, or a vector along `axis`, in a shape that broadcasts to `x`.
Value laid_along(Value parameter, Value x, int64_t axis) {
  if (parameter.size() == 1) return reshape(parameter, {});
  if (parameter.rank() > 1) return parameter;
  Shape shape(x.rank() - normalized_axis(axis, x.rank()), 1);
  shape[0] = parameter.size();
  return reshape(parameter, shape);
}

Value less_zero_point(Lowering& op, size_t index, size_t zero_index, int64_t axis) {
  const Value x = op.input(index);
  return op.has_input(zero_index) ? x - laid_along(op.input(zero_index), x, axis) : x;
}

void lower_matmul_integer(Lowering& op) {
  op.output(0, matmul(less_zero_point(op, 0, 2, -2), less_zero_point(op, 1, 3, -1)));
}

// What each window covers, as [batch, channels, kernel..., output...] with the kernel's axes merged into the channels.
Value window_contents(Value x, const Window& window) {
  const int64_t batch = x.dim(0);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const auto before = static_cast<int64_t>(axis);
    const int64_t outer = element_count(window.output, 0, before), stride = window.strides[axis];
    const int64_t inner = element_count(window.input, before + 1, std::ssize(window.input));
    x = reshape(x, {x.size() / (outer * window.input[axis] * inner), outer, window.input[axis], inner});
    x = pad(x, 2, window.pads_before[axis], window.pads_after[axis], 0);
    std::vector<Value> taps;
    for (int64_t first = 0; first < window.reach(axis); first += window.dilations[axis])
      taps.push_back(slice(x, 2, first, first + (window.output[axis] - 1) * stride + 1, stride));
    x = concat(taps, 1);
  }
  const int64_t places = element_count(window.output);
  return reshape(x, {batch, x.size() / batch / places, places});
}

void lower_conv_integer(Lowering& op) {
  require(!op.has_input(2) || op.input(2).size() == 1, "its input has several zero points");
  const Value x = less_zero_point(op, 0, 2, 1), weights = less_zero_point(op, 1, 3, 0);
  const int64_t groups = op.integer("group", 1), filters = weights.dim(0);
  require(weights.rank() == x.rank() && groups > 0 && weights.dim(1) * groups == x.dim(1) && weights.size() > 0,
          "its weights {} do not suit its input {}", weights.shape(), x.shape());
  op.ignore({"kernel_shape"});
  const Value read = without_skipped_start(op, x, spatial(weights.shape()), op.output_shape());
  const Window window = read_window(op, read, spatial(weights.shape()));
  require(x.size() > 0 && element_count(window.output) > 0, "it works on an empty tensor, and HTP has none");
  const int64_t depth = weights.size() / filters;
  const Value contents =
      reshape(window_contents(read, window), {x.dim(0), groups, depth, element_count(window.output)});
  op.output(0, reshape(matmul(reshape(weights, {groups, filters / groups, depth}), contents), op.output_shape()));
}

// Input 1 less its zero point, times `scales`. Both lie along `axis`. Constant weights keep their stored form.
Value scaled_weights(Lowering& op, Value scales, size_t zero_index, int64_t axis) {
  const auto is_vector = [](Value x) { return x.size() == 1 || x.rank() == 1; };
  const std::optional<Value> zero = op.optional_input(zero_index);
  const std::optional<Constant>& known = scales.constant();
  if (!op.is_constant_input(1) || !known || !is_vector(scales) || (zero && !(zero->constant() && is_vector(*zero)))) {
    const Value steps = less_zero_point(op, 1, zero_index, axis);
    return convert(steps, scales.type()) * laid_along(scales, steps, axis);
  }
  const Constant& stored = op.constant_input(1, "weights");
  const Constant zeros = zero ? op.constant_input(zero_index, "zero point") : Constant::filled({stored.type(), {}}, 0);
  // Either may be one number while the other is a vector.
  const int64_t count = std::max(known->size(), zeros.size());
  const auto repeated = [&](const Constant& x) {
    return x.size() == count ? x.reshaped({count}) : Constant::filled({x.type(), {count}}, x.numbers().at(0));
  };
  return op.constant(
      dequantized(QuantizedWeights::from_onnx(stored, repeated(*known), repeated(zeros), axis, 0), scales.type()));
}

// HTP cannot choose a scale at run time, so the input stays float.
void lower_dynamic_quantize_matmul(Lowering& op) {
  op.output(0, matmul(op.input(0), scaled_weights(op, op.input(2), 3, -1), op.optional_input(4)));
}

void lower_matmul_integer_to_float(Lowering& op) {
  const Value steps = less_zero_point(op, 0, 4, -2);
  const Value a = convert(steps, op.output_type()) * laid_along(op.input(2), steps, -2);
  op.output(0, matmul(a, scaled_weights(op, op.input(3), 5, -1), op.optional_input(6)));
}

// The operands of an integer product whose result is multiplied by the constant at input 4. That is the product of two
// scales and may be too small for FP16, so the operands share it.
std::pair<Value, Value> share_scale(Lowering& op, int64_t input_axis, int64_t weight_axis) {
  std::vector<double> scales = op.constant_input(4, "scale").numbers();
  double largest = 0;
  for (const double scale : scales) largest = std::max(largest, std::abs(scale));
  const double share = std::exp2(std::round(std::log2(std::clamp(largest, 1e-8, 1.0)) / 2));
  for (double& scale : scales) scale /= share;
  const Value rest = op.constant(Constant::of({ElementType::float32, {std::ssize(scales)}}, scales));
  return {convert(less_zero_point(op, 0, 2, input_axis), ElementType::float32) * share,
          scaled_weights(op, rest, 3, weight_axis)};
}

void lower_scaled_matmul_integer(Lowering& op) {
  const auto [a, b] = share_scale(op, -2, -1);
  op.output(0, convert(matmul(a, b), op.output_type()));
}

void lower_scaled_conv_integer(Lowering& op) {
  const auto [x, weights] = share_scale(op, 1, 0);
  op.output(0, convert(convolve(op, x, weights, std::nullopt), op.output_type()));
}

}  // namespace

Operators integer_product_operators() {
  constexpr const char* kExactLimit = "At most 2^22 multiplications, unless Cast and Mul by a scale follow.";
  return {
      {"ConvInteger", lower_conv_integer, kExactLimit},
      {"MatMulInteger", lower_matmul_integer, kExactLimit},
      {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_quantize_matmul, "The input is not rounded to 8 bits."},
      {"com.microsoft.MatMulIntegerToFloat", lower_matmul_integer_to_float},
      {"hexglass.ScaledConvInteger", lower_scaled_conv_integer},
      {"hexglass.ScaledMatMulInteger", lower_scaled_matmul_integer},
  };
}

}  // namespace hexglass
