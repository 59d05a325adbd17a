// The operators of ONNX Runtime's QOperator format, whose inputs and outputs are quantised.
#include <algorithm>

#include "base/weights.h"
#include "lower/inlining.h"
#include "lower/matrix.h"
#include "lower/quantization.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

constexpr ElementType kReal = ElementType::float32;

// An int32 bias, whose scale is the input's times the weights'.
Value dequantized_bias(Lowering& op, size_t index, double gain = 1) {
  const Value bias = op.input(index), input_scale = op.input(1), weight_scales = op.input(4);
  if (!bias.constant() || !input_scale.constant() || !weight_scales.constant()) {
    return convert(bias, kReal) * (reshape(input_scale, {}) * reshape(weight_scales, {weight_scales.size()})) * gain;
  }
  const std::vector<double> steps = bias.constant()->numbers(), scales = weight_scales.constant()->numbers();
  // One bias for a whole row has the scale of each column in turn.
  const Shape shape = broadcast(bias.shape(), {std::ssize(scales)});
  const double factor = gain * input_scale.constant()->numbers().at(0);
  std::vector<double> numbers(element_count(shape));
  const size_t repeats = numbers.size() / std::max<size_t>(steps.size(), 1);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = steps[i / repeats] * factor * scales[i % scales.size()];
  return op.constant(Constant::of({kReal, shape}, numbers));
}

Shape with_channels_first(const Shape& shape) {
  return permuted(shape, axis_move(std::ssize(shape), std::ssize(shape) - 1, 1));
}

// The float operator `name` over images, of which `inputs[0]` and the node's output may have their channels last.
Value on_images(Lowering& op, const char* name, std::vector<std::optional<Value>> inputs, bool has_channels_last) {
  constexpr int kOpset = 19;
  if (has_channels_last) inputs[0] = channels_first(inputs[0].value());
  const TensorType result{kReal, has_channels_last ? with_channels_first(op.output_shape()) : op.output_shape()};
  const Value y = inlined(op, {name, kOpset, inputs, {result}, attributes_without(op, {"channels_last"})})[0].value();
  return has_channels_last ? channels_last(y) : y;
}

void lower_qlinear_conv(Lowering& op) {
  const std::optional<Value> bias = op.has_input(8) ? std::optional(dequantized_bias(op, 8)) : std::nullopt;
  const std::vector<std::optional<Value>> inputs = {dequantized_input(op, 0), dequantized_input(op, 3, {.axis = 0}),
                                                    bias};
  quantized_output(op, on_images(op, "Conv", inputs, op.flag("channels_last")), 6);
}

auto qlinear_pool(const char* name) {
  return [=](Lowering& op) {
    quantized_output(op, on_images(op, name, {dequantized_input(op, 0)}, op.flag("channels_last")), 3);
  };
}

// The scales may be float16, but the sums must not be.
void lower_qlinear_matmul(Lowering& op) {
  quantized_output(op, matmul(dequantized_input(op, 0, {.axis = -2}), dequantized_input(op, 3, {.axis = -1})), 6,
                   {.axis = -2});
}

// A factor goes into the scales of constant weights, which then stay quantised.
Value times(Value weights, double factor) {
  const QuantizedWeights* stored = weights.constant() ? weights.constant()->stored_form() : nullptr;
  if (stored == nullptr || factor == 1) return weights * factor;
  QuantizedWeights scaled = *stored;
  std::vector<double> scales = stored->scales.numbers();
  for (double& scale : scales) scale *= factor;
  scaled.scales = Constant::of({kReal, stored->scales.shape()}, scales);
  return weights.builder().constant(dequantized(scaled, kReal));
}

void lower_qgemm(Lowering& op) {
  const double alpha = op.real("alpha", 1);
  const bool flips_b = op.flag("transB");
  const Value a = dequantized_input(op, 0), b = times(dequantized_input(op, 3, {.axis = flips_b ? 0 : 1}), alpha);
  std::optional<Value> bias = op.has_input(6) ? std::optional(dequantized_bias(op, 6, alpha)) : std::nullopt;
  if (bias && bias->constant() && bias->size() == 1)
    bias = op.constant(Constant::filled({kReal, {op.output_shape().at(1)}}, bias->constant()->numbers()[0]));
  const Value y = matmul(op.flag("transA") ? transpose(a, {1, 0}) : a, flips_b ? transpose(b, {1, 0}) : b, bias);
  op.has_input(7) ? quantized_output(op, y, 7) : op.output(0, y);
}

auto qlinear_binary(OpType op_type) {
  return [=](Lowering& op) {
    quantized_output(op, elementwise(op_type, {dequantized_input(op, 0), dequantized_input(op, 3)}), 6);
  };
}

// The float operator `name` as it is in `opset`, unless the node names another.
auto qlinear_unary(const char* name, int opset) {
  return [=](Lowering& op) {
    const InlinedNode node{name,
                           static_cast<int>(op.integer("opset", opset)),
                           {dequantized_input(op, 0)},
                           {TensorType{kReal, op.output_shape()}},
                           attributes_without(op, {"opset"})};
    quantized_output(op, inlined(op, node)[0].value(), 3);
  };
}

void lower_qlinear_where(Lowering& op) {
  quantized_output(op, select(op.input(0), dequantized_input(op, 1), dequantized_input(op, 4)), 7);
}

void lower_qlinear_concat(Lowering& op) {
  std::vector<Value> pieces;
  for (size_t index = 2; op.has_input(index); index += 3) {
    if (element_count(op.input_shape(index)) > 0) pieces.push_back(dequantized_input(op, index));
  }
  quantized_output(op, concat(pieces, op.axis("axis", 0, std::ssize(op.output_shape()))), 0);
}

// FP16 holds bytes exactly.
void lower_nhwc_max_pool(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, convert(on_images(op, "MaxPool", {convert(x, kReal)}, /*has_channels_last=*/true), x.type()));
}

// A Resize of the two middle axes, as ONNX Runtime's optimiser leaves it, in the layout that its lowering looks for.
Value resized_with_channels_last(Lowering& op, InlinedNode node) {
  const Axes order = axis_move(4, 3, 1);
  node.inputs[0] = channels_first(node.inputs[0].value());
  for (std::optional<Value>& list : std::span(node.inputs).subspan(1)) {
    if (!list || list->size() != 4) continue;
    const std::vector<double> numbers = list->constant().value().numbers();
    std::vector<double> moved;
    for (const int64_t axis : order) moved.push_back(numbers[axis]);
    list = op.constant(Constant::of(list->tensor(), moved));
  }
  node.outputs[0] = TensorType{kReal, with_channels_first(op.output_shape())};
  return channels_last(inlined(op, node)[0].value());
}

// An operator that only picks elements, between quantised ones. See annotate_quantization.
void lower_quantized_movement(Lowering& op) {
  InlinedNode node{op.text("operator", ""), op.opset(), {}, {}, attributes_without(op, {"operator"})};
  const Encoding encoding = (op.input_encoding(0) ? op.input_encoding(0) : op.output_encoding(0)).value();
  require(op.is_quantized() || element_size(op.input_type(0)) == 1,
          "HTP cannot do it to a quantised tensor, and FP16 would lose some of the 16 bits");
  const auto real = [&](const Constant& stored) {
    const Constant zero_point = Constant::filled({ElementType::int32, {}}, static_cast<double>(encoding.zero_point()));
    const auto weights =
        QuantizedWeights::from_onnx(stored, Constant::filled({kReal, {}}, encoding.scale()), zero_point, 0, 0);
    return op.constant(dequantized(weights, kReal));
  };
  // Pad's value is its third input, and no operator here has an input after the fifth but Concat.
  constexpr size_t kMostInputs = 5;
  for (size_t index = 0; index < kMostInputs || op.has_input(index); ++index) {
    const bool is_data = index == 0 || node.name == "Concat" || (node.name == "Pad" && index == 2);
    if (!op.has_input(index)) {
      node.inputs.push_back(is_data && node.name == "Pad"
                                ? std::optional(real(Constant::filled({op.input_type(0), {}}, 0)))
                                : std::nullopt);
    } else if (!is_data) {
      node.inputs.emplace_back(reshape(op.stored_input(index), op.input_shape(index)));
    } else {
      node.inputs.emplace_back(op.is_constant_input(index) ? real(op.constant_input(index, "data"))
                                                           : dequantized_input(op, index));
    }
  }
  while (!node.inputs.back()) node.inputs.pop_back();
  for (int64_t index = 0; index < op.output_count(); ++index) {
    if (!op.wants_output(index)) {
      node.outputs.push_back(node.name == "Split" ? std::optional(TensorType{kReal, op.output_shape(index)})
                                                  : std::nullopt);
    } else {
      node.outputs.emplace_back(
          TensorType{op.output_encoding(index) ? kReal : op.output_type(index), op.output_shape(index)});
    }
  }

  const Shape &from = op.input_shape(0), &to = op.output_shape();
  std::vector<std::optional<Value>> results;
  if (node.name == "com.microsoft.NhwcMaxPool") {
    node.name = "MaxPool";
    node.inputs[0] = channels_first(node.inputs[0].value());
    node.outputs[0] = TensorType{kReal, with_channels_first(to)};
    results = {channels_last(inlined(op, node)[0].value())};
  } else if (node.name == "Resize" && from.size() == 4 && from[3] == to[3] && from[1] != to[1] &&
             !node.attributes.contains("axes")) {
    results = {resized_with_channels_last(op, node)};
  } else {
    results = inlined(op, node);
  }
  for (size_t index = 0; index < results.size(); ++index) {
    if (!op.wants_output(index)) continue;
    const Value y = results[index].value();
    op.output(index, op.output_encoding(index) ? quantized_as(y, op.stored_output(index), op.is_quantized()) : y);
  }
}

}  // namespace

Operators qlinear_operators() {
  return {
      {"QLinearConv", lower_qlinear_conv},
      {"QLinearMatMul", lower_qlinear_matmul},
      {"com.microsoft.NhwcMaxPool", lower_nhwc_max_pool},
      {"com.microsoft.QGemm", lower_qgemm},
      {"com.microsoft.QLinearAdd", qlinear_binary(OpType::ElementWiseAdd)},
      {"com.microsoft.QLinearAveragePool", qlinear_pool("AveragePool"), "1 to 3 spatial axes."},
      {"com.microsoft.QLinearConcat", lower_qlinear_concat},
      {"com.microsoft.QLinearConv", lower_qlinear_conv},
      {"com.microsoft.QLinearGlobalAveragePool", qlinear_pool("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", qlinear_unary("LeakyRelu", 16)},
      {"com.microsoft.QLinearMul", qlinear_binary(OpType::ElementWiseMultiply)},
      {"com.microsoft.QLinearReduceMean", qlinear_unary("ReduceMean", 13)},
      {"com.microsoft.QLinearSigmoid", qlinear_unary("Sigmoid", 13)},
      {"com.microsoft.QLinearSoftmax", qlinear_unary("Softmax", 13)},
      {"com.microsoft.QLinearWhere", lower_qlinear_where},
      {"hexglass.QuantizedMovement", lower_quantized_movement},
  };
}

}  // namespace hexglass
