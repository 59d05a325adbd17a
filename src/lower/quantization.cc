#include "lower/quantization.h"

#include <algorithm>

#include "base/weights.h"
#include "lower/convolution.h"
#include "lower/indexing.h"
#include "lower/matrix.h"
#include "lower/registry.h"
#include "program/storage.h"

namespace hexglass {
namespace {

// A scale or zero point in a shape that broadcasts to `shape`.
Value spread(Value parameter, const Shape& shape, ScaleLayout layout) {
  if (parameter.size() == 1) return reshape(parameter, {});
  const int64_t axis = normalized_axis(layout.axis, std::ssize(shape));
  if (layout.block_size == 0) {
    Shape along_axis(shape.size() - axis, 1);
    along_axis[0] = parameter.size();
    return reshape(parameter, along_axis);
  }
  require(parameter.rank() == std::ssize(shape), "its scales {} do not suit its input {}", parameter.shape(), shape);
  const Shape cells = around_axis(parameter.shape(), axis);
  Shape covered = parameter.shape();
  covered[axis] *= layout.block_size;
  const Value repeated = expand(reshape(parameter, {cells[0], cells[1], 1, cells[2]}), {1, 1, layout.block_size, 1});
  return slice(reshape(repeated, covered), axis, 0, shape[axis]);
}

// An op that HTP has for tensors of up to four axes.
Value at_port_rank(const std::string& op_type, Value x, const TensorType& result) {
  const Value merged = reshape(x, port_shape(x.shape()));
  return reshape(x.builder().emit(op_type, {merged}, result.with_shape(merged.shape())), x.shape());
}

ScaleLayout read_layout(Lowering& op) { return {op.integer("axis", 1), op.integer("block_size", 0)}; }

void lower_dequantize(Lowering& op) {
  op.ignore({"output_dtype"});
  op.output(0, dequantized_input(op, 0, read_layout(op), op.output_type()));
}

void lower_quantize(Lowering& op) {
  op.ignore({"output_dtype", "saturate", "precision"});
  const Value x = op.input(0);
  quantized_output(op, is_float(x.type()) ? x : convert(x, ElementType::float32), 1, read_layout(op));
}

// An int32 bias, whose scale is the input's times the weights'.
Value dequantized_bias(Lowering& op, size_t index) {
  const Value bias = op.input(index), input_scale = op.input(1), weight_scales = op.input(4);
  if (!bias.constant() || !input_scale.constant() || !weight_scales.constant()) {
    return convert(bias, ElementType::float32) *
           (reshape(input_scale, {}) * reshape(weight_scales, {weight_scales.size()}));
  }
  std::vector<double> numbers = bias.constant()->numbers();
  const std::vector<double> scales = weight_scales.constant()->numbers();
  const double factor = input_scale.constant()->numbers().at(0);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] *= factor * scales[i % scales.size()];
  return op.constant(Constant::of({ElementType::float32, bias.shape()}, numbers));
}

void lower_qlinear_conv(Lowering& op) {
  const std::optional<Value> bias = op.has_input(8) ? std::optional(dequantized_bias(op, 8)) : std::nullopt;
  quantized_output(op, convolve(op, dequantized_input(op, 0), dequantized_input(op, 3, {.axis = 0}), bias), 6);
}

// The scales may be float16, but the sums must not be.
void lower_qlinear_matmul(Lowering& op) {
  quantized_output(op, matmul(dequantized_input(op, 0, {.axis = -2}), dequantized_input(op, 3, {.axis = -1})), 6,
                   {.axis = -2});
}

void lower_qgemm(Lowering& op) {
  require(op.real("alpha", 1) == 1, "its alpha is not 1");
  const bool flips_b = op.flag("transB");
  const Value a = dequantized_input(op, 0), b = dequantized_input(op, 3, {.axis = flips_b ? 0 : 1});
  const std::optional<Value> bias = op.has_input(6) ? std::optional(dequantized_bias(op, 6)) : std::nullopt;
  const Value y = matmul(op.flag("transA") ? transpose(a, {1, 0}) : a, flips_b ? transpose(b, {1, 0}) : b, bias);
  op.has_input(7) ? quantized_output(op, y, 7) : op.output(0, y);
}

auto qlinear_binary(const std::string& op_type) {
  return [=](Lowering& op) {
    quantized_output(op, elementwise(op_type, {dequantized_input(op, 0), dequantized_input(op, 3)}), 6);
  };
}

void lower_qlinear_sigmoid(Lowering& op) {
  quantized_output(op, elementwise("Sigmoid", {dequantized_input(op, 0)}), 3);
}

void lower_qlinear_leaky_relu(Lowering& op) {
  const Value x = dequantized_input(op, 0);
  quantized_output(op, elementwise("Prelu", {x, scalar(x, op.real("alpha", 0.01))}), 3);
}

void lower_qlinear_global_average_pool(Lowering& op) {
  const bool is_last = op.flag("channels_last");
  const Value x = dequantized_input(op, 0), image = is_last ? x : channels_last(x);
  const Value mean = reduce("ReduceMean", image, axis_range(1, image.rank() - 1));
  quantized_output(op, is_last ? mean : channels_first(mean), 3);
}

// The products of a dynamically quantised model. HTP cannot choose a scale at run time, so the input stays float.
void lower_dynamic_matmul(Lowering& op) { op.output(0, matmul(op.input(0), dequantized_input(op, 1, {.axis = -1}))); }

void lower_dynamic_conv(Lowering& op) {
  require(op.input(2).size() == 1 || op.input(2).rank() > 1, "its weights' scales lie along the output's last axis");
  op.output(0, convolve(op, op.input(0), dequantized_input(op, 1, {.axis = 0}), std::nullopt));
}

void lower_dynamic_quantize(Lowering& op) {
  const Value x = op.input(0), zero = scalar(x, 0);
  const Axes all = axis_range(0, x.rank());
  const Value low = minimum(reshape(reduce("ReduceMin", x, all), {}), zero),
              high = maximum(reshape(reduce("ReduceMax", x, all), {}), zero);
  const Value step = high * (1.0 / 255) - low * (1.0 / 255), scale = select(step > 0, step, scalar(x, 1));
  const Value zero_point = round(clip(low * -1 / scale, 0, 255));
  op.output(0, convert(clip(round(x / scale) + zero_point, 0, 255), ElementType::int32));
  op.output(1, scale);
  op.output(2, convert(zero_point, ElementType::int32));
}

// Weights [N, blocks, bytes of a block] in 4 or 8 bits, with scales and zero points [N, blocks].
void lower_gather_block_quantized(Lowering& op) {
  Constant table = op.constant_input(0, "table");
  const int64_t rank = std::ssize(table.shape()), bits = op.integer("bits", 4);
  const int64_t axis = op.axis("gather_axis", 0, rank), blocked = op.axis("quantize_axis", 1, rank);
  const Constant& scales = op.constant_input(2, "scales");
  const bool is_bytes = op.input_type(0) == ElementType::uint8, is_packed = is_bytes && bits == 4;
  require(bits == 4 || bits == 8, "its table has {} bits, and only 4 and 8 are implemented", bits);
  // Bytes hold two values along the last axis, and its end is padded to a whole byte.
  const auto widened_rows = [&](const Constant& packed, int64_t columns) {
    Shape shape = packed.shape();
    const int64_t padded = 2 * std::exchange(shape.back(), columns);
    return unpacked(packed, {2 * packed.size() / padded, padded}, /*is_signed=*/false)
        .leading_columns(columns)
        .reshaped(shape);
  };
  if (is_packed) table = widened_rows(table, 2 * table.shape().back());
  Constant zero_points = Constant::filled({table.type(), {}}, !is_bytes ? 0 : bits == 4 ? 8 : 128);
  if (op.has_input(3)) zero_points = op.constant_input(3, "zero points");
  if (op.has_input(3) && is_packed) zero_points = widened_rows(zero_points, scales.shape().back());
  const auto weights = QuantizedWeights::from_onnx(table, scales, zero_points, blocked, op.integer("block_size", 128));

  // Only the rows that are picked are made real, so the table stays at a byte to a value.
  Shape blocks = table.shape();
  const int64_t size = weights.block[blocked];
  require(axis < blocked && blocks[blocked] % size == 0,
          "its blocks lie along or before the axis that it indexes, or are uneven");
  const Value indices = from_front(op.input(1), blocks[axis]);
  const auto picked = [&](const Constant& from, int64_t inner) {
    Shape shape = around_axis(from.shape(), axis);
    const Value stored = op.constant(from.reshaped(shape), plain_storage(from.type(), {}).encoding);
    const Value rows = gather(stored, 1, reshape(indices, {indices.size()}));
    const int64_t after = element_count(blocks, blocked + 1, rank);
    return reshape(convert(is_float(rows.type()) ? rows : widened(rows), op.output_type()),
                   {rows.size() / inner / after, inner, after});
  };
  const Value steps = picked(table, size);
  const Value zeros = op.has_input(3) ? picked(zero_points, 1) : scalar(steps, zero_points.numbers()[0]);
  op.output(0, reshape((steps - zeros) * picked(scales, 1), op.output_shape()));
}

void lower_matmul_nbits(Lowering& op) {
  op.ignore({"accuracy_level"});
  const int64_t depth = op.integer("K", 0), columns = op.integer("N", 0), bits = op.integer("bits", 4),
                block = op.integer("block_size", 0);
  require(bits == 4 || bits == 8, "its weights have {} bits, and only 4 and 8 are implemented", bits);
  require(!op.has_input(4), "it reorders its groups with g_idx");
  require(op.integer("weight_prepacked", 0) == 0, "its weights are packed for another provider");
  require(block > 0 && depth > 0, "its block_size or K is not positive");
  const int64_t blocks = (depth + block - 1) / block;
  // Rows are padded to whole bytes and whole blocks.
  const auto rows_of = [&](size_t index, const char* what, int64_t padded, int64_t used) {
    const Constant& packed = op.constant_input(index, what);
    require(packed.type() == ElementType::uint8, "its {} are {}, and only packed ones are implemented", what,
            packed.type());
    return (bits == 4 ? unpacked(packed, {columns, padded}, /*is_signed=*/false) : packed.reshaped({columns, padded}))
        .leading_columns(used);
  };
  const Constant zero_points = op.has_input(3)
                                   ? rows_of(3, "zero points", bits == 4 ? blocks + blocks % 2 : blocks, blocks)
                                   : Constant::filled({ElementType::uint8, {}}, bits == 4 ? 8 : 128);
  const auto weights =
      QuantizedWeights::from_onnx(rows_of(1, "weights", blocks * block, depth), op.constant_input(2, "scales"),
                                  zero_points, 1, block, bits == 4 ? 4 : 0);
  const Value x = op.input(0);
  op.output(0, matmul(x, transpose(op.constant(dequantized(weights, x.type())), {1, 0}), op.optional_input(5)));
}

}  // namespace

Value dequantized_input(Lowering& op, size_t index, ScaleLayout layout, ElementType type) {
  if (op.input_encoding(index)) return at_port_rank("Dequantize", op.stored_input(index), {type});
  const auto is_known = [&](size_t i) { return !op.has_input(i) || op.is_constant_input(i); };
  if (is_known(index) && is_known(index + 1) && is_known(index + 2)) {
    const std::optional<Constant> zero_points =
        op.has_input(index + 2) ? std::optional(op.constant_input(index + 2, "zero point")) : std::nullopt;
    const Constant& stored = op.constant_input(index, "weights");
    require(element_size(stored.type()) > 0, "it works on {}, which HTP does not have", stored.type());
    const auto weights = QuantizedWeights::from_onnx(stored, op.constant_input(index + 1, "scale"), zero_points,
                                                     layout.axis, layout.block_size);
    return op.constant(dequantized(weights, type));
  }
  Value steps = op.input(index);
  if (op.has_input(index + 2)) steps = steps - spread(op.input(index + 2), steps.shape(), layout);
  const Value scale = spread(convert(op.input(index + 1), type), steps.shape(), layout);
  if (element_size(op.input_type(index)) == 1) return convert(steps, type) * scale;
  // More steps than FP16 can count.
  const Value high = steps / scalar(steps, 1024);
  return convert(high, type) * (scale * 1024) + convert(steps - high * 1024, type) * scale;
}

void quantized_output(Lowering& op, Value x, size_t scale_index, ScaleLayout layout) {
  if (const TensorType stored = op.stored_output(0); op.output_encoding(0))
    return op.output(0, at_port_rank("Quantize", x, stored));
  const ElementType type = op.stored_output(0).type;
  require(element_size(type) == 1,
          "it quantises to {} without one constant scale that all readers share, which FP16 cannot do to a step", type);
  const auto [low, high] = range_of(type);
  Value steps = round(x / spread(convert(op.input(scale_index), x.type()), x.shape(), layout));
  if (op.has_input(scale_index + 1))
    steps = steps + spread(convert(op.input(scale_index + 1), x.type()), x.shape(), layout);
  op.output(0, convert(clip(steps, static_cast<double>(low), static_cast<double>(high)), ElementType::int32));
}

Operators quantization_operators() {
  constexpr const char* kSixteenBits = "To 16 bits only with one constant scale.";
  return {
      {"DequantizeLinear", lower_dequantize, "4-bit input must be constant."},
      {"DynamicQuantizeLinear", lower_dynamic_quantize},
      {"QLinearConv", lower_qlinear_conv},
      {"QLinearMatMul", lower_qlinear_matmul},
      {"QuantizeLinear", lower_quantize, kSixteenBits},
      {"com.microsoft.DequantizeLinear", lower_dequantize, "4-bit input must be constant."},
      {"com.microsoft.GatherBlockQuantized", lower_gather_block_quantized,
       "A constant table of 4 or 8 bits, with whole blocks along a later axis."},
      {"com.microsoft.MatMulNBits", lower_matmul_nbits, "Constant weights of 4 or 8 bits; no g_idx."},
      {"com.microsoft.QGemm", lower_qgemm, "alpha must be 1."},
      {"com.microsoft.QLinearAdd", qlinear_binary("ElementWiseAdd")},
      {"com.microsoft.QLinearGlobalAveragePool", lower_qlinear_global_average_pool},
      {"com.microsoft.QLinearLeakyRelu", lower_qlinear_leaky_relu},
      {"com.microsoft.QLinearMul", qlinear_binary("ElementWiseMultiply")},
      {"com.microsoft.QLinearSigmoid", lower_qlinear_sigmoid},
      {"com.microsoft.QuantizeLinear", lower_quantize, kSixteenBits},
      {"hexglass.ConvInteger", lower_dynamic_conv},
      {"hexglass.MatMulInteger", lower_dynamic_matmul},
  };
}

}  // namespace hexglass
