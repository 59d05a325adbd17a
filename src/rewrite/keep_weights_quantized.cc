// before: FullyConnected(float32 x, weights that the model stores in 8 bits, as float32)
// after:  Cast to float16 -> FullyConnected(8-bit weights) -> Cast to float32
//
// Likewise, a Gather from a quantised table picks the stored rows and dequantises only those.
#include <algorithm>

#include "base/error.h"
#include "base/weights.h"
#include "program/movement.h"
#include "rewrite/quantize.h"
#include "rewrite/rewrite.h"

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
      "Dequantize",
      {builder.emit(op.type, {rows, builder.value(op.inputs[1])}, rows.tensor().with_shape(y.shape()), op.params)},
      y.tensor());
}

}  // namespace

std::optional<int64_t> weight_axis(const Op& op, int64_t weight_rank) {
  if (op.type == "FullyConnected") return 0;
  const bool is_product = op.type == "MatMul" || op.type.ends_with("Conv2d") || op.type.ends_with("Conv3d");
  return is_product ? std::optional(weight_rank - 1) : std::nullopt;
}

Value stored_weights(Value weights, int64_t axis, bool for_float) {
  const QuantizedWeights& stored = *stored_form_of(weights);
  const std::vector<int64_t> zero_points = stored.zero_points.integers();
  const int64_t zero = zero_points[0], middle = stored.stored.type() == ElementType::int8 ? 0
                                                : stored.bits == 4                        ? 8
                                                                                          : 128;
  // HTP accepts other zero points on such weights, and then ignores them.
  require(element_size(stored.stored.type()) == 1 && (zero == middle || stored.bits == 4) &&
              std::ranges::count(zero_points, zero) == std::ssize(zero_points),
          "its weights have several scales, and are not symmetric ones of at most 8 bits");

  const int64_t channels = weights.dim(axis);
  Encoding encoding{.axis = axis, .bits = zero == middle ? stored.bits : 0};
  std::vector<double> scales = stored.scales.transposed(axis_move(weights.rank(), axis, 0)).numbers();
  if (scales.size() == 1) scales.resize(channels, scales[0]);
  if (stored.scales.size() > 1 && (stored.block[axis] != 1 || std::ssize(scales) != channels)) {
    const bool are_whole = weights.rank() == 2 && stored.block[axis] == 1 && weights.dim(1) % stored.block[1] == 0;
    require(for_float && axis == 0 && are_whole, "its weights' scales do not lie along the output channels");
    encoding.block = stored.block;
  }
  require(std::ranges::all_of(scales, [](double scale) { return scale > 0; }),
          "one of its weights' scales is not positive");
  encoding.scales.assign(scales.begin(), scales.end());
  encoding.zero_points.resize(scales.size());
  return weights.builder().constant(stored.stored.mapped(ElementType::int8, 1, static_cast<double>(-zero)), encoding);
}

void keep_weights_quantized(Program& program, const Accepts& accepts) {
  apply_rule(program, accepts, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
    if (op.type == "Gather" && stored_form_of(x) != nullptr)
      return {gather_stored_rows(builder, op, *stored_form_of(x))};
    if ((op.type != "FullyConnected" && op.type != "Conv2d") || stored_form_of(builder.value(op.inputs[1])) == nullptr)
      return {};
    const Value weights = builder.value(op.inputs[1]);
    std::vector<Value> inputs = {cast(x, ElementType::float16),
                                 stored_weights(weights, weight_axis(op, weights.rank()).value(), /*for_float=*/true)};
    if (op.inputs.size() > 2) inputs.push_back(cast(builder.value(op.inputs[2]), ElementType::float16));
    return {cast(builder.emit(op.type, inputs, {ElementType::float16, y.shape()}, op.params), y.type())};
  });
}

}  // namespace hexglass
