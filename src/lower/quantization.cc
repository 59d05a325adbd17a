#include "lower/quantization.h"

#include <algorithm>
#include <cmath>

#include "base/weights.h"
#include "lower/registry.h"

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
Value at_port_rank(OpType op_type, Value x, const TensorType& result) {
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

void lower_dynamic_quantize(Lowering& op) {
  const Value x = op.input(0), zero = scalar(x, 0);
  const Axes all = axis_range(0, x.rank());
  const Value low = minimum(reshape(reduce(OpType::ReduceMin, x, all), {}), zero),
              high = maximum(reshape(reduce(OpType::ReduceMax, x, all), {}), zero);
  const Value step = high * (1.0 / 255) - low * (1.0 / 255), scale = select(step > 0, step, scalar(x, 1));
  const Value zero_point = round(clip(low * -1 / scale, 0, 255));
  op.output(0, convert(clip(round(x / scale) + zero_point, 0, 255), ElementType::int32));
  op.output(1, scale);
  op.output(2, convert(zero_point, ElementType::int32));
}

// steps * scale, for more steps than FP16 can count and for scales that it cannot hold. The steps go in digits that it
// holds exactly, and the scale as a power of two and a factor from 1 to 2.
Value scaled_exactly(Value steps, int64_t bits, Value scale, ElementType type) {
  constexpr int kDigitBits = 11, kLeastExponent = -24;
  const auto exponent = [](double number) { return number == 0 || !std::isfinite(number) ? 0 : std::ilogb(number); };
  // Bits that are worth less than FP16's smallest number go first.
  const auto dropped = [&](double number) { return std::clamp(kLeastExponent - exponent(number), 0, 30); };
  const std::vector<double> scales = scale.constant().value().numbers();
  if (std::ranges::any_of(scales, dropped))
    steps = steps / tabulated(scale, steps.type(), [&](double number) { return std::ldexp(1, dropped(number)); });
  std::optional<Value> sum;
  for (int first = 0; first < bits; first += kDigitBits) {
    const bool is_last = first + kDigitBits >= bits;
    const Value rest = is_last ? steps : steps / scalar(steps, 1 << kDigitBits);
    const Value digit = is_last ? steps : steps - rest * (1 << kDigitBits);
    const Value term = convert(digit, type) * tabulated(scale, type, [&](double number) {
                         return std::min(std::ldexp(1, exponent(number) + dropped(number) + first), kLargestHalf);
                       });
    sum = sum ? *sum + term : term;
    steps = rest;
  }
  return sum.value() * tabulated(scale, type, [&](double number) { return std::ldexp(number, -exponent(number)); });
}

// Below this, FP16 has fewer than 128 numbers.
void require_room_in_floats(const TensorType& stored) {
  constexpr double kSmallestRange = 0x1p-17;
  const auto [low, high] = range_of(stored.type);
  const double range = static_cast<double>(high - low) * stored.encoding.value().scale();
  require(range >= kSmallestRange, "its quantised numbers span only {:.2g}, which is too little for FP16", range);
}

}  // namespace

Value dequantized_input(Lowering& op, size_t index, ScaleLayout layout, ElementType type) {
  if (op.input_encoding(index)) {
    if (!op.is_quantized()) require_room_in_floats(op.stored_input(index).tensor());
    return at_port_rank(OpType::Dequantize, op.stored_input(index), {type});
  }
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
  const Value scale = spread(op.input(index + 1), steps.shape(), layout);
  const auto bits = static_cast<int64_t>(8 * element_size(op.input_type(index)));
  if (scale.constant()) {
    const auto is_normal = [](double number) { return number == 0 || std::abs(number) >= 0x1p-14; };
    if (bits == 8 && std::ranges::all_of(scale.constant()->numbers(), is_normal))
      return convert(steps, type) * convert(scale, type);
    return scaled_exactly(steps, bits, scale, type);
  }
  require(bits < 32, "its scale is known only at run time, and those of 32-bit sums are mostly too small for FP16");
  const Value factor = convert(scale, type);
  if (bits == 8) return convert(steps, type) * factor;
  // More steps than FP16 can count.
  const Value high = steps / scalar(steps, 1024);
  return convert(high, type) * (factor * 1024) + convert(steps - high * 1024, type) * factor;
}

Value quantized_as(Value x, const TensorType& stored, bool is_quantized) {
  if (!is_quantized) require_room_in_floats(stored);
  return at_port_rank(OpType::Quantize, x, stored);
}

void quantized_output(Lowering& op, Value x, size_t scale_index, ScaleLayout layout) {
  if (op.output_encoding(0)) return op.output(0, quantized_as(x, op.stored_output(0), op.is_quantized()));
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
  constexpr const char* kConstants = "4-bit input must be constant, and so must the scale of 32-bit input.";
  return {
      {"DequantizeLinear", lower_dequantize, kConstants},
      {"DynamicQuantizeLinear", lower_dynamic_quantize},
      {"QuantizeLinear", lower_quantize, kSixteenBits},
      {"com.microsoft.DequantizeLinear", lower_dequantize, kConstants},
      {"com.microsoft.QuantizeLinear", lower_quantize, kSixteenBits},
  };
}

}  // namespace hexglass
