// Products of 8-bit integers with zero points: exact where the result is an integer, and in floats where it is scaled.
#include <algorithm>
#include <cmath>

#include "base/weights.h"
#include "lower/convolution.h"
#include "lower/inlining.h"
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

// Drops the taps at either end that meet only padding. Slices of padding that wide can take the compiler many minutes.
Value without_idle_taps(Value weights, Window& window) {
  for (int64_t axis = 0; axis < std::ssize(window.kernel); ++axis) {
    const int64_t dilation = window.dilations[axis], before = window.pads_before[axis];
    const int64_t travel = (window.output[axis] - 1) * window.strides[axis];
    const int64_t end = std::min(window.kernel[axis], (before + window.input[axis] - 1) / dilation + 1);
    const int64_t begin = std::clamp<int64_t>((before - travel) / dilation, 0, end - 1);
    if (end - begin == window.kernel[axis]) continue;
    weights = slice(weights, weights.rank() - std::ssize(window.kernel) + axis, begin, end);
    window.kernel[axis] = end - begin;
    window.pads_before[axis] -= begin * dilation;
    window.pads_after[axis] =
        std::max<int64_t>(travel + window.reach(axis) - window.pads_before[axis] - window.input[axis], 0);
  }
  return weights;
}

void lower_conv_integer(Lowering& op) {
  require(!op.has_input(2) || op.input(2).size() == 1, "its input has several zero points");
  const Value x = less_zero_point(op, 0, 2, 1), weights = less_zero_point(op, 1, 3, 0);
  const int64_t groups = op.integer("group", 1), filters = weights.dim(0);
  require(weights.rank() == x.rank() && groups > 0 && weights.dim(1) * groups == x.dim(1) && weights.size() > 0,
          "its weights {} do not suit its input {}", weights.shape(), x.shape());
  op.ignore({"kernel_shape"});
  const Value read = without_skipped_start(op, x, spatial(weights.shape()), op.output_shape());
  Window window = read_window(op, read, spatial(weights.shape()));
  require(x.size() > 0 && element_count(window.output) > 0, "it works on an empty tensor, and HTP has none");
  const Value taps = without_idle_taps(weights, window);
  const int64_t depth = taps.size() / filters;
  const Value contents =
      reshape(window_contents(read, window), {x.dim(0), groups, depth, element_count(window.output)});
  op.output(0, reshape(matmul(reshape(taps, {groups, filters / groups, depth}), contents), op.output_shape()));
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

double largest_magnitude(const std::vector<double>& numbers) {
  return std::max(std::ranges::max(numbers), -std::ranges::min(numbers));
}

// Scales that broadcast to a product's result, as a factor for one operand and, unless that is all, one for the result.
struct SplitScales {
  Value for_operand;
  std::optional<Value> for_result;

  Value applied_to(Value y) const { return for_result ? y * *for_result : y; }
};

// The operand takes them if there is one, or one for each of `channels`, which `later_axes` axes of the result follow.
SplitScales split_scales(Value scales, int64_t channels, int64_t later_axes) {
  require(scales.size() > 0, "it has no scale");
  if (scales.size() == 1 ||
      (scales.size() == channels && scales.rank() > later_axes && scales.dim(-1 - later_axes) == channels))
    return {reshape(scales, {scales.size()})};
  // The bare sums would overflow FP16.
  const double largest = scales.constant() ? largest_magnitude(scales.constant()->numbers()) : 0;
  if (largest == 0) return {scalar(scales, 0x1p-7), scales * 0x1p7};
  return {scalar(scales, largest), tabulated(scales, scales.type(), [&](double scale) { return scale / largest; })};
}

// The float `a` times the weights at input 1, and times `scales`.
Value scaled_matmul(Lowering& op, Value a, Value scales, size_t zero_index, const std::optional<Value>& bias) {
  const Shape& shape = op.input_shape(1);
  const SplitScales split = split_scales(scales, shape.size() > 1 ? shape.back() : 0, 0);
  const Value weights = scaled_weights(op, split.for_operand, zero_index, -1);
  if (!split.for_result) return matmul(a, weights, bias);
  // The CPU scales the bias as well, unless each matrix of a batch has a row of scales.
  require(!bias || (scales.rank() == weights.rank() && scales.rank() > 1 && scales.dim(-2) == 1),
          "it has a bias beside the scales {}, which do not lie along its columns", scales.shape());
  const Value y = split.applied_to(matmul(a, weights));
  return bias ? y + *bias : y;
}

Value scaled_convolution(Lowering& op, Value x, Value scales) {
  const SplitScales split = split_scales(scales, op.input_shape(1).at(0), x.rank() - 2);
  return split.applied_to(convolve(op, x, scaled_weights(op, split.for_operand, 3, 0), std::nullopt));
}

// The products of a dynamically quantised model. HTP cannot choose a scale at run time, so the input stays float.
void lower_dynamic_matmul(Lowering& op) {
  op.output(0, reshape(scaled_matmul(op, op.input(0), op.input(2), 3, op.optional_input(4)), op.output_shape()));
}

void lower_dynamic_conv(Lowering& op) { op.output(0, scaled_convolution(op, op.input(0), op.input(2))); }

// Both scales broadcast to the result, and ONNX Runtime's optimiser may give them in either order.
void lower_matmul_integer_to_float(Lowering& op) {
  Value first = op.input(2), second = op.input(3);
  if (first.size() > 1 && second.size() == 1) std::swap(first, second);
  const SplitScales split = split_scales(first, 1, 0);
  require(!split.for_result || !op.has_input(6), "it has a bias, and several scales for each operand");
  const Value a = convert(less_zero_point(op, 0, 4, -2), op.output_type()) * split.for_operand;
  op.output(0, reshape(split.applied_to(scaled_matmul(op, a, second, 5, op.optional_input(6))), op.output_shape()));
}

// An integer product whose result is multiplied by the constant at input 4. That is the product of two scales and may
// be too small for FP16, so the operands share it. Gives the first operand, and the scales that are left.
std::pair<Value, Value> share_scale(Lowering& op, int64_t input_axis) {
  const Value scales = op.constant(op.constant_input(4, "scale"));
  require(scales.size() > 0, "it has no scale");
  const double largest = largest_magnitude(scales.constant()->numbers());
  const double share = std::exp2(std::round(std::log2(std::clamp(largest, 1e-8, 1.0)) / 2));
  return {convert(less_zero_point(op, 0, 2, input_axis), ElementType::float32) * share,
          tabulated(scales, ElementType::float32, [&](double scale) { return scale / share; })};
}

void lower_scaled_matmul_integer(Lowering& op) {
  const auto [a, scales] = share_scale(op, -2);
  op.output(0, reshape(convert(scaled_matmul(op, a, scales, 3, std::nullopt), op.output_type()), op.output_shape()));
}

void lower_scaled_conv_integer(Lowering& op) {
  const auto [x, scales] = share_scale(op, 1);
  op.output(0, convert(scaled_convolution(op, x, scales), op.output_type()));
}

// Gives the outputs of the float operator `name`, which has the node's attributes.
void lower_as(Lowering& op, const char* name, int opset, std::vector<std::optional<Value>> inputs) {
  InlinedNode node{name, opset, std::move(inputs), {}, op.all_attributes()};
  for (int64_t index = 0; index < op.output_count(); ++index) {
    node.outputs.push_back(op.wants_output(index)
                               ? std::optional(TensorType{op.output_type(index), op.output_shape(index)})
                               : std::nullopt);
  }
  const std::vector<std::optional<Value>> results = inlined(op, node);
  for (size_t index = 0; index < results.size(); ++index) {
    if (results[index]) op.output(index, *results[index]);
  }
}

void lower_quantized_attention(Lowering& op) {
  const Value x = convert(less_zero_point(op, 0, 6, -1), op.output_type()) * reshape(op.input(3), {});
  lower_as(
      op, "com.microsoft.Attention", 1,
      {x, scaled_weights(op, op.input(4), 7, -1), op.optional_input(2), op.optional_input(5), op.optional_input(8)});
}

// Three tables, a gain and a bias. Their scales come after the mask, and their zero points after those.
void lower_quantized_embedding(Lowering& op) {
  constexpr size_t kToScale = 6, kToZeroPoint = 11;
  const auto real = [&](size_t index) -> std::optional<Value> {
    if (!op.has_input(index)) return std::nullopt;
    const auto weights =
        QuantizedWeights::from_onnx(op.constant_input(index, "weights"), op.constant_input(index + kToScale, "scale"),
                                    op.constant_input(index + kToZeroPoint, "zero point"), 0, 0);
    return op.constant(dequantized(weights, op.output_type()));
  };
  lower_as(op, "com.microsoft.EmbedLayerNormalization", 1,
           {op.input(0), op.optional_input(1), real(2), real(3), real(4), real(5), real(6), op.optional_input(7)});
}

// Weights [directions, inputs, gates], with a scale for each direction or for each gate of each.
void lower_dynamic_lstm(Lowering& op) {
  const auto real = [&](size_t index, size_t scale_index) {
    const Constant stored = op.constant_input(index, "weights");
    require(stored.shape().size() == 3 && stored.size() > 0, "its weights have the shape {}", stored.shape());
    const Constant &scales = op.constant_input(scale_index, "scales"),
                   &zeros = op.constant_input(scale_index + 1, "zero points");
    const Constant rows = stored.transposed({0, 2, 1});
    require(scales.size() == rows.shape()[0] || scales.size() == rows.shape()[0] * rows.shape()[1],
            "its {} scales do not suit its weights {}", scales.size(), stored.shape());
    const auto weights =
        QuantizedWeights::from_onnx(rows.reshaped({scales.size(), rows.size() / scales.size()}), scales, zeros, 0, 0);
    return op.constant(dequantized(weights, op.input_type(0)).reshaped(rows.shape()));
  };
  std::vector<std::optional<Value>> inputs = {op.input(0), real(1, 8), real(2, 10)};
  for (size_t index = 3; index < 8; ++index) inputs.push_back(op.optional_input(index));
  lower_as(op, "LSTM", 14, inputs);
}

}  // namespace

Operators integer_product_operators() {
  constexpr const char* kExactLimit = "At most 2^22 multiplications, unless Cast and Mul by a scale follow.";
  return {
      {"ConvInteger", lower_conv_integer, kExactLimit},
      {"MatMulInteger", lower_matmul_integer, kExactLimit},
      {"com.microsoft.DynamicQuantizeLSTM", lower_dynamic_lstm,
       "As LSTM, with constant weights. The input is not rounded to 8 bits."},
      {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_matmul, "The input is not rounded to 8 bits."},
      {"com.microsoft.MatMulIntegerToFloat", lower_matmul_integer_to_float},
      {"com.microsoft.QAttention", lower_quantized_attention, "As Attention."},
      {"com.microsoft.QEmbedLayerNormalization", lower_quantized_embedding, "Constant tables."},
      {"hexglass.ConvInteger", lower_dynamic_conv},
      {"hexglass.MatMulInteger", lower_dynamic_matmul},
      {"hexglass.ScaledConvInteger", lower_scaled_conv_integer},
      {"hexglass.ScaledMatMulInteger", lower_scaled_matmul_integer},
  };
}

}  // namespace hexglass
