// before: Dequantize -> Transpose -> Conv2d(float weights) -> Transpose -> Relu -> Quantize
// after:  Transpose -> Conv2d(8-bit weights) -> Transpose
//
// Activations are made unsigned, since HTP's signed kernels are fewer and some are wrong.
#include "rewrite/quantize.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/weights.h"
#include "program/link.h"

namespace hexglass {
namespace {

// Their results are elements of their first input, so they keep its encoding.
bool keeps_encoding(const Op& op) {
  static const std::set<std::string> kOps = {"Reshape",        "Transpose", "StridedSlice", "Split",
                                             "Tile",           "Gather",    "PoolMax2d",    "ReduceMax",
                                             "GatherElements", "ReduceMin", "DepthToSpace", "SpaceToDepth"};
  return kOps.contains(op.type);
}

bool is_clamp(const Op& op) { return op.type == "Relu" || op.type == "ReluMinMax"; }

bool is_right_when_quantized(const Op& op) {
  static const std::set<std::string> kOps = {"Concat",
                                             "Conv2d",
                                             "Conv3d",
                                             "DepthWiseConv2d",
                                             "ElementWiseAbs",
                                             "ElementWiseAdd",
                                             "ElementWiseDivide",
                                             "ElementWiseExp",
                                             "ElementWiseMaximum",
                                             "ElementWiseMinimum",
                                             "ElementWiseMultiply",
                                             "ElementWiseNeg",
                                             "ElementWiseNeuron",
                                             "ElementWiseSelect",
                                             "ElementWiseSquareRoot",
                                             "ElementWiseSubtract",
                                             "Elu",
                                             "FullyConnected",
                                             "Gelu",
                                             "HardSwish",
                                             "LayerNorm",
                                             "MatMul",
                                             "Pad",
                                             "PoolAvg2d",
                                             "Prelu",
                                             "ReduceMean",
                                             "ReduceSum",
                                             "ResizeBilinear",
                                             "ResizeNearestNeighbor",
                                             "Sigmoid",
                                             "Softmax",
                                             "Tanh",
                                             "TransposeConv2d"};
  return kOps.contains(op.type) || op.type.find(kPackageSeparator) != std::string::npos;
}

// The same real numbers in an unsigned type of `size` bytes, which is no less than the tensor's.
TensorType as_unsigned(const TensorType& tensor, size_t size) {
  const Encoding& encoding = tensor.encoding.value();
  const int64_t factor = size > element_size(tensor.type) ? 256 : 1;
  return {size == 1 ? ElementType::uint8 : ElementType::uint16, tensor.shape,
          Encoding::of(encoding.scale() / static_cast<double>(factor),
                       (encoding.zero_point() - range_of(tensor.type).low) * factor)};
}

TensorType as_unsigned(const TensorType& tensor) { return as_unsigned(tensor, element_size(tensor.type)); }

// The lowest and highest real number that the tensor can hold.
std::pair<double, double> real_range(const TensorType& tensor) {
  const Encoding& encoding = tensor.encoding.value();
  const auto real = [&](int64_t stored) {
    return static_cast<double>(stored - encoding.zero_point()) * encoding.scale();
  };
  return {real(range_of(tensor.type).low), real(range_of(tensor.type).high)};
}

// Beside 16-bit activations, HTP takes no 8-bit tensor that arrives at run time, and it clips 8-bit weights to 128
// steps either side of their zero point.
bool suits_16_bit_activations(Value weights, const Op& op) {
  if (!weights.constant() || element_size(weights.type()) != 1) return false;
  return op.type == "LayerNorm" || weights.encoding().value().axis >= 0 ||
         as_unsigned(weights.tensor()).encoding.value().zero_point() == 128;
}

// HTP multiplies two 16-bit tensors only if the second has its zero in the middle. An 8-bit tensor fits that exactly.
TensorType symmetric_16(const TensorType& tensor) {
  const double scale = tensor.encoding.value().scale();
  if (element_size(tensor.type) == 1) return {ElementType::uint16, tensor.shape, Encoding::of(scale / 128, 32768)};
  if (as_unsigned(tensor).encoding.value().zero_point() == 32768) return as_unsigned(tensor);
  const auto [low, high] = real_range(tensor);
  return {ElementType::uint16, tensor.shape, Encoding::of(std::max(-low, high) / INT16_MAX, 32768)};
}

Value requantized(Value x, const TensorType& form) {
  const TensorType result = form.with_shape(x.shape());
  if (result == x.tensor()) return x;
  if (!x.constant())
    return x.builder().emit("Convert", {x}, result, {{"dynamic_input_data", false}, {"dynamic_output_data", false}});
  const Encoding from = x.encoding().value_or(Encoding::of(1, 0)), &to = result.encoding.value();
  const double factor = from.scale() / to.scale();
  const double offset = static_cast<double>(to.zero_point()) - static_cast<double>(from.zero_point()) * factor;
  return x.builder().constant(x.constant()->mapped(result.type, factor, offset), to);
}

// A float constant as a quantised one, where that loses nothing.
Value stored_operand(Value x) {
  const QuantizedWeights* weights = x.constant()->stored_form();
  if (weights != nullptr && weights->scales.size() == 1 && is_small_integer(weights->stored.type())) {
    const double scale = weights->scales.numbers()[0];
    require(scale > 0, "its constant has the scale {}", scale);
    return x.builder().constant(weights->stored, Encoding::of(scale, weights->zero_points.integers()[0]));
  }
  const std::vector<double> numbers = x.constant()->numbers();
  require(std::ranges::count(numbers, numbers[0]) == std::ssize(numbers) && std::abs(numbers[0]) < 1e15,
          "one of its constants is not quantised per tensor");
  const double scale = std::abs(numbers[0]) < 1e-20 ? 1 : std::abs(numbers[0]) / 255;
  return requantized(x, {ElementType::uint8, {}, Encoding::of(scale, numbers[0] < 0 ? 255 : 0)});
}

// HTP ignores a bias's own scale, and takes it to be the input's times the weights'.
Value stored_bias(Value bias, Value input, Value weights) {
  require(bias.constant().has_value(), "its bias is not constant");
  Encoding encoding = weights.encoding().value();
  encoding = {encoding.scales, std::vector<int32_t>(encoding.scales.size()), encoding.axis < 0 ? -1 : 0};
  for (float& scale : encoding.scales) scale *= input.encoding().value().scales[0];
  std::vector<double> steps = bias.constant()->numbers();
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i] = std::nearbyint(steps[i] / encoding.scales[i % encoding.scales.size()]);
    require(std::abs(steps[i]) < INT32_MAX,
            "its bias does not fit 32 bits at the scale of its input times its weights");
  }
  return bias.builder().constant(Constant::of({ElementType::int32, bias.shape()}, steps), encoding);
}

class Quantizer {
 public:
  explicit Quantizer(const Program& source)
      : source_(source), result_{source.tensors, {}, source.inputs, source.outputs, source.guards}, builder_(result_) {
    std::for_each(source.ops.rbegin(), source.ops.rend(), [&](const Op& op) {
      const TensorId output = op.outputs[0];
      if (op.type == "Quantize") wanted_.emplace(op.inputs[0], as_unsigned(source.tensors[output]));
      if ((keeps_encoding(op) || is_clamp(op)) && wanted_.contains(output))
        wanted_.emplace(op.inputs[0], wanted_.at(output));
    });
  }

  Program run() && {
    for (const Op& op : source_.ops) {
      builder_.set_origin(op.origin.nodes);
      const std::vector<Value> results = translate(op);
      for (size_t i = 0; i < results.size(); ++i) twins_.insert_or_assign(op.outputs[i], results[i]);
    }
    for (Port& output : result_.outputs) {
      require(!is_float(source_.tensors[output.tensor].type), "its output '{}' is not quantised", output.name);
      output.tensor = twin(output.tensor).id();
    }
    drop_unused(result_);
    return std::move(result_);
  }

 private:
  // The quantised counterpart of a float tensor; a constant, or any other tensor, as it is.
  Value twin(TensorId id) {
    if (twins_.contains(id)) return twins_.at(id);
    const Tensor& tensor = source_.tensors[id];
    require(!is_float(tensor.type) || tensor.constant, "one of its inputs is not quantised");
    return builder_.value(id);
  }

  Value activation(TensorId id) {
    const Value x = twin(id);
    const Value stored = is_float(x.type()) ? stored_operand(x) : x;
    return is_float(source_.tensors[id].type) ? requantized(stored, as_unsigned(stored.tensor())) : x;
  }

  std::vector<Value> translate(const Op& op) {
    const Tensor& output = source_.tensors[op.outputs[0]];
    if (op.type == "Dequantize") return {requantized(twin(op.inputs[0]), as_unsigned(source_.tensors[op.inputs[0]]))};
    if (op.type == "Quantize") return {requantized(activation(op.inputs[0]), output)};
    const bool reads_float =
        std::ranges::any_of(op.inputs, [&](TensorId id) { return is_float(source_.tensors[id].type); });
    if (keeps_encoding(op) || op.type == "Argmax" || (!reads_float && !is_float(output.type))) return move(op);
    if (is_clamp(op)) return {clamp(op)};
    require(is_right_when_quantized(op), "HTP has no quantised {} that is right", op.type);
    require(op.type != "Softmax" || activation(op.inputs[0]).encoding().value().scale() >= 0x1p-18,
            "HTP's quantised Softmax is wrong for so small a scale");
    require(wanted_.contains(op.outputs[0]),
            "it takes several steps on HTP, and the model has no scale for those between");
    return {compute(op, wanted_.at(op.outputs[0]))};
  }

  std::vector<Value> move(const Op& op) {
    std::vector<Value> inputs;
    for (const TensorId id : op.inputs) inputs.push_back(activation(id));
    std::vector<TensorType> outputs;
    for (const TensorId id : op.outputs) {
      const Tensor& old = source_.tensors[id];
      outputs.push_back(is_float(old.type) ? inputs[0].tensor().with_shape(old.shape) : TensorType(old));
    }
    return builder_.emit_many(op.type, inputs, outputs, op.params);
  }

  Value clamp(const Op& op) {
    const double low = op.type == "Relu" ? 0 : std::get<float>(op.params.at("min_value"));
    const double high = op.type == "Relu" ? INFINITY : std::get<float>(op.params.at("max_value"));
    Value x = activation(op.inputs[0]);
    // Rounding and clamping commute.
    if (wanted_.contains(op.outputs[0])) x = requantized(x, wanted_.at(op.outputs[0]));
    const auto [lowest, highest] = real_range(x.tensor());
    const double half_step = x.encoding().value().scale() / 2;
    if (lowest > low - half_step && highest < high + half_step) return x;
    // The compiler merges a ReluMinMax into a convolution before it, and can lose the bounds on the way.
    const auto bounded = [&](const char* op_type, double bound) {
      const Value limit =
          requantized(builder_.constant(Constant::filled({ElementType::float32, {}}, bound)), x.tensor());
      return builder_.emit(op_type, {x, limit}, x.tensor());
    };
    if (lowest <= low - half_step) x = bounded("ElementWiseMaximum", low);
    return highest < high + half_step ? x : bounded("ElementWiseMinimum", high);
  }

  Value compute(const Op& op, const TensorType& wanted) {
    const bool has_weights = op.inputs.size() > 1 && (weight_axis(op, 2) || op.type == "LayerNorm");
    // All activations of an op have one width: the greatest.
    std::vector<Value> inputs;
    size_t size = element_size(wanted.type);
    for (const TensorId id : std::span(op.inputs).first(has_weights ? 1 : op.inputs.size()))
      inputs.push_back(activation(id));
    if (has_weights) inputs.push_back(weights_of(op));
    for (const Value& x : inputs) size = std::max(size, x.encoding() ? element_size(x.type()) : 0);

    if (op.type == "DepthWiseConv2d" && inputs[1].size() == inputs[1].dim(-1)) {
      const auto [lowest, highest] = real_range(inputs[0].tensor());
      const auto [floor, ceiling] = real_range(wanted);
      require(size == 1 && lowest >= floor && highest <= ceiling,
              "HTP's depthwise convolution of one tap can clip its input to the range of its result");
    }

    const TensorType result = as_unsigned(wanted, size).with_shape(source_.tensors[op.outputs[0]].shape);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Value& x = inputs[i];
      if (!x.encoding()) continue;
      if (!has_weights || i == 0) {
        x = requantized(x, op.type == "Concat" ? result : as_unsigned(x.tensor(), size));
      } else if (size == 2 && !suits_16_bit_activations(x, op)) {
        x = requantized(x, symmetric_16(x.tensor()));
      }
    }
    if (has_weights && op.inputs.size() > 2) inputs.push_back(stored_bias(twin(op.inputs[2]), inputs[0], inputs[1]));
    if (op.type != "Tanh") return requantized(builder_.emit(op.type, inputs, result, op.params), wanted);
    // Only the family's form of Tanh takes any 16-bit encoding.
    return requantized(builder_.emit("ElementWiseNeuron", inputs, result, {{"operation", 8U}}), wanted);
  }

  Value weights_of(const Op& op) {
    const Value weights = twin(op.inputs[1]);
    const QuantizedWeights* stored = is_float(weights.type()) ? weights.constant()->stored_form() : nullptr;
    const std::optional<int64_t> axis = weight_axis(op, weights.rank());
    const bool is_special = stored != nullptr && axis && (stored->scales.size() > 1 || stored->bits != 0);
    return is_special ? stored_weights(weights, *axis, /*for_float=*/false) : activation(op.inputs[1]);
  }

  const Program& source_;
  Program result_;
  Builder builder_;
  // The form in which a float tensor is needed in the end.
  std::map<TensorId, TensorType> wanted_;
  std::map<TensorId, Value> twins_;
};

}  // namespace

Program quantized(const Program& source) { return Quantizer(source).run(); }

}  // namespace hexglass
