// before: FullyConnected(float32 x, weights that the model stores in 8 bits or fewer, as float32)
// after:  Cast to float16 -> FullyConnected(the stored weights) -> Cast to float32
//
// Likewise, a Gather from a quantised table picks the stored rows and dequantises only those.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/weights.h"
#include "passes/transforms.h"
#include "program/channel_weights.h"
#include "program/movement.h"

namespace hexglass {
namespace {

const QuantizedWeights* stored_form_of(Value x) { return x.constant() ? x.constant()->stored_form() : nullptr; }

Value gather_stored_rows(Builder& builder, const Op& op, const QuantizedWeights& table) {
  require(table.scales.size() == 1 && element_size(table.stored.type()) == 1 && table.scales.numbers()[0] > 0,
          "the table has several scales");
  const Value y = builder.value(op.outputs[0]);
  const Value rows =
      builder.constant(table.stored, Encoding::of(table.scales.numbers()[0], table.zero_points.integers()[0]));
  return builder.emit(
      OpType::Dequantize,
      {builder.emit(op.type, {rows, builder.value(op.inputs[1])}, rows.tensor().with_shape(y.shape()), op.params)},
      y.tensor());
}

// Adds zeros to the rows of both operands of a FullyConnected, up to a multiple of `unit`.
Value with_padded_rows(Value& x, Value weights, int64_t unit) {
  const int64_t channels = weights.dim(0), depth = weights.dim(1), width = (depth + unit - 1) / unit * unit;
  const auto fill = [=](const std::byte* from, std::byte* to) {
    std::fill_n(to, channels * width, std::byte{});
    for (int64_t row = 0; row < channels; ++row) std::copy_n(from + row * depth, depth, to + row * width);
  };
  x = pad(x, 1, 0, width - depth, 0);
  const TensorType wider{weights.type(), {channels, width}};
  return x.builder().constant(weights.constant().value().derived(wider, fmt::format("pad rows to {}", width), fill),
                              weights.encoding());
}

// The length of the blocks that HTP gets for rows of `depth` weights in blocks of `block`. It takes only multiples of
// 8, and is wrong unless they fill the row. Blocks may be cut, at the price of more scales; rows may be padded.
int64_t even_block(Builder& builder, int64_t depth, int64_t block) {
  constexpr int64_t kUnit = 8, kShortestCut = 32;
  if (block >= depth) return (depth + kUnit - 1) / kUnit * kUnit;
  require(block % kUnit == 0, "its weights are in blocks of {}", block);
  if (depth % block == 0 || !builder.guard("uneven_blocks")) return block;
  const int64_t common = std::gcd(depth, block);
  return common % kShortestCut == 0 ? common : std::gcd(block, kShortestCut);
}

// [channels, depth] with a scale of either sign and a zero point for each block of a row. Pads `x` as it does the rows.
Value stored_block_weights(Value& x, const QuantizedWeights& weights) {
  // HTP holds the scales in FP16, where smaller ones have fewer digits than the weights.
  constexpr double kSmallestScale = 0x1p-17;
  require(element_size(weights.stored.type()) == 1, "its weights have more than 8 bits");
  Builder& builder = x.builder();
  const int64_t channels = weights.stored.shape()[0], depth = weights.stored.shape()[1];
  const int64_t block = even_block(builder, depth, weights.block[1]);
  const std::vector<double> scales = weights.scales.numbers(), zero_points = weights.zero_points.numbers();
  const auto [least, most] = std::ranges::minmax(scales);
  const double largest = std::max(-least, most);
  require(largest <= kLargestHalf && (weights.bits != 0 || largest >= kSmallestScale), "its scales do not suit FP16");

  Encoding encoding{.axis = 0, .block = {1, block}, .bits = weights.bits};
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t first = 0; first < depth; first += block) {
      const int64_t cell = channel / weights.block[0] * weights.scales.shape()[1] + first / weights.block[1];
      const double zero_point = zero_points[cell] - weights.middle();
      require(std::abs(zero_point) <= UINT8_MAX, "one of its zero points is {}", zero_points[cell]);
      encoding.scales.push_back(static_cast<float>(scales[cell]));
      encoding.block_zero_points.push_back(static_cast<float>(zero_point));
    }
  }
  const Value rows = builder.constant(weights.stored.mapped(ElementType::int8, 1, -weights.middle()), encoding);
  return depth % block != 0 && builder.guard("uneven_blocks") ? with_padded_rows(x, rows, block) : rows;
}

}  // namespace

void keep_weights_quantized(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
    if (op.type == OpType::Gather && stored_form_of(x) != nullptr)
      return {gather_stored_rows(builder, op, *stored_form_of(x))};
    if ((op.type != OpType::FullyConnected && op.type != OpType::Conv2d) ||
        stored_form_of(builder.value(op.inputs[1])) == nullptr)
      return {};
    const Value weights = builder.value(op.inputs[1]);
    const QuantizedWeights& stored = *stored_form_of(weights);
    std::optional<Value> kept = stored_channel_weights(weights, weight_axis(op, weights.rank()).value());
    Value rows = cast(x, ElementType::float16);
    // Blocks cost cycles, so they are for weights that have them or would otherwise grow beyond twice their size.
    const bool is_widened = !kept || kept->encoding().value().bits != stored.bits;
    if (op.type == OpType::FullyConnected && is_widened && (stored.bits != 0 || stored.scales.shape()[1] > 1))
      kept = stored_block_weights(rows, stored);
    if (!kept) return {};
    const Encoding encoding = kept->encoding().value();
    const int64_t in_word = 32 / (encoding.bits != 0 ? encoding.bits : 8);
    if (op.type == OpType::FullyConnected && encoding.block.empty() && kept->dim(1) % in_word != 0 &&
        builder.guard("uneven_weight_rows"))
      kept = with_padded_rows(rows, *kept, in_word);
    std::vector<Value> inputs = {rows, *kept};
    if (op.inputs.size() > 2) inputs.push_back(cast(builder.value(op.inputs[2]), ElementType::float16));
    return {cast(builder.emit(op.type, inputs, {ElementType::float16, y.shape()}, op.params), y.type())};
  });
}

}  // namespace hexglass
