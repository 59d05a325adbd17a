// before: Conv2d -> Prelu                 Quantize -> Dequantize
// after:  Conv2d -> Maximum -> Prelu      Quantize -> Dequantize -> ReluMinMax
//
// A quantised tensor is clipped to its range, which is how a quantiser writes a Relu or cuts off outliers. Where HTP's
// compiler merges the ops on either side, that is lost. Ranges from one calibration mostly agree so well that it cannot
// show, and those merges stay.
#include <algorithm>
#include <cmath>

#include "passes/guards/rules.h"
#include "program/arithmetic.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

// The real number of a quantised constant of one element.
std::optional<double> single_number(Value x) {
  if (!x.constant() || x.size() != 1) return std::nullopt;
  return (x.constant()->numbers()[0] - static_cast<double>(x.encoding().value().zero_point())) * step_of(x.tensor());
}

// What `op` makes of the ends of its operand's range, if it keeps or reverses the order of all numbers beyond them.
std::optional<RealRange> image_of_ends(Builder& builder, const Op& op) {
  std::vector<Value> inputs = builder.inputs_of(op);
  if (op.type == OpType::ElementWiseMultiply && inputs[0].constant()) std::swap(inputs[0], inputs[1]);
  if (!inputs[0].encoding()) return std::nullopt;
  const auto [low, high] = real_range(inputs[0].tensor());
  if (op.type == OpType::Convert) return RealRange{low, high};
  if (op.type == OpType::Sigmoid) return RealRange{0, 1 / (1 + std::exp(-high))};
  if (op.type == OpType::HardSwish && low <= -3 && high >= 3) return RealRange{-INFINITY, high};
  const double number = inputs.size() == 2 ? single_number(inputs[1]).value_or(0) : 0;
  if (number <= 0) return std::nullopt;
  if (op.type == OpType::Prelu) return RealRange{low * number, high};
  if (op.type == OpType::ElementWiseMultiply) return RealRange{low * number, high * number};
  if (op.type == OpType::ElementWiseDivide) return RealRange{low / number, high / number};
  return std::nullopt;
}

// Whether `outer` passes an end of `inner` by more than the rounding of a zero point.
bool reaches_past(RealRange outer, RealRange inner, const TensorType& tensor) {
  const double slack = (element_size(tensor.type) == 1 ? 1 : 16) * step_of(tensor);
  return outer.low < inner.low - slack || outer.high > inner.high + slack;
}

bool may_clip(Builder& builder, const Op& op) {
  const Tensor& result = builder.value(op.outputs[0]).tensor();
  const std::optional<RealRange> image = image_of_ends(builder, op);
  return !image || reaches_past(*image, real_range(result), result);
}

// Otherwise the op's own result is clipped to the same effect.
bool shows_clipped_operand(Builder& builder, const Op& op) {
  const Tensor& result = builder.value(op.outputs[0]).tensor();
  const std::optional<RealRange> image = image_of_ends(builder, op);
  return !image || reaches_past(real_range(result), *image, result);
}

bool scales_by_number(Builder& builder, const Op& op) {
  return (op.type == OpType::ElementWiseMultiply || op.type == OpType::ElementWiseDivide) &&
         std::ranges::any_of(builder.inputs_of(op), [](Value x) { return x.constant() && x.size() == 1; });
}

// Whether this Convert or one before it, which the compiler joins, does more than change the sign of the type. Even
// where nothing is clipped, a change of scale has given other values.
bool changes_numbers(Builder& builder, const Op& convert) {
  const Value x = builder.value(convert.inputs[0]);
  if (step_of(x.tensor()) != step_of(builder.value(convert.outputs[0]).tensor()) || may_clip(builder, convert))
    return true;
  const Op* earlier = source_before(x, {OpType::Reshape, OpType::Transpose});
  return earlier != nullptr && earlier->type == OpType::Convert && changes_numbers(builder, *earlier);
}

// Whether the compiler would merge `op` with `source`, which computes its operand `x`, and lose something by it.
bool would_lose_clipping(const Op& source, Value x, const Op& op) {
  Builder& builder = x.builder();
  const bool adds_constant = op.type == OpType::ElementWiseAdd && reads_constant(builder, op);
  if (weight_axis(source, 2)) {
    const bool is_activation = op.type == OpType::Prelu || op.type == OpType::HardSwish ||
                               (has_trait(source.type, kConvolves2d) && scales_by_number(builder, op));
    return (is_activation && shows_clipped_operand(builder, op) && builder.guard("unclipped_product")) ||
           (source.type == OpType::TransposeConv2d && adds_constant && builder.guard("unclipped_product"));
  }
  if (source.type == OpType::Sigmoid)
    return op.type == OpType::ElementWiseMultiply && may_clip(builder, source) && builder.guard("unclipped_gate");
  if (source.type == OpType::Convert) {
    const bool has_channel_weights = weight_axis(op, 2) && builder.value(op.inputs[1]).encoding().value().axis >= 0;
    const bool has_16_bits =
        x.type() == ElementType::uint16 && element_size(builder.value(source.inputs[0]).type()) == 2;
    return has_16_bits && has_channel_weights && changes_numbers(builder, source) && builder.guard("unclipped_input");
  }
  const bool is_gain = source.type == OpType::ElementWiseMultiply && reads_constant(builder, source);
  const bool merges = (op.type == OpType::Softmax && scales_by_number(builder, source)) ||
                      (is_gain && adds_constant && x.type() == ElementType::uint8);
  return merges && may_clip(builder, source) && builder.guard("unclipped_gain");
}

std::vector<Value> part_from_clipped_operands(Builder& builder, const Op& op) {
  if (op.outputs.size() != 1 || !builder.value(op.outputs[0]).encoding()) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  for (Value& x : inputs) {
    const Op* source = source_before(x, {OpType::Reshape, OpType::Transpose});
    if (x.encoding() && source != nullptr && would_lose_clipping(*source, x, op)) x = fenced(x);
  }
  if (std::ranges::equal(inputs, op.inputs, {}, &Value::id)) return {};
  return {builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), op.params)};
}

// A constant on the left of an Add can become the bias of the product on its right.
std::vector<Value> add_bias_from_right(Builder& builder, const Op& op) {
  if (op.type != OpType::ElementWiseAdd) return {};
  const Value bias = builder.value(op.inputs[0]), x = builder.value(op.inputs[1]);
  const Op* source = source_before(x, {OpType::Reshape});
  if (!bias.constant() || x.type() != ElementType::uint16 || x.rank() != kMaxRank || source == nullptr ||
      source->type != OpType::FullyConnected || !builder.guard("unclipped_before_bias"))
    return {};
  return {builder.emit(op.type, {x, bias}, builder.value(op.outputs[0]).tensor())};
}

// The compiler would give a sum or a linear Resize the wider range at once.
std::vector<Value> widen_sum_by_product(Builder& builder, const Op& op) {
  if (op.type != OpType::Convert) return {};
  const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
  const Op* source = source_before(x, {OpType::Reshape, OpType::Transpose});
  if (source == nullptr || (source->type != OpType::ElementWiseAdd && source->type != OpType::ResizeBilinear) ||
      !x.encoding() || x.type() != y.type())
    return {};
  const RealRange from = real_range(x.tensor()), to = real_range(y.tensor());
  const double slack = step_of(y.tensor()) / 2;
  if ((to.low > from.low - slack && to.high < from.high + slack) || !builder.guard("unclipped_sum")) return {};
  return {builder.emit(OpType::ElementWiseMultiply, {x, one_like(x)}, y.tensor())};
}

// The compiler would merge the two into an inverse root, or all steps of a norm into one op.
std::vector<Value> part_root_from_quotient(Builder& builder, const Op& op) {
  if (op.type != OpType::ElementWiseDivide) return {};
  const Value dividend = builder.value(op.inputs[0]), divisor = builder.value(op.inputs[1]);
  const Op* root =
      source_before(divisor, {OpType::Convert, OpType::ElementWiseMaximum, OpType::Reshape, OpType::Transpose});
  if (!divisor.encoding() || root == nullptr || root->type != OpType::ElementWiseSquareRoot ||
      !builder.guard("unclipped_root"))
    return {};
  return {builder.emit(op.type, {dividend, shielded(divisor)}, builder.value(op.outputs[0]).tensor())};
}

// Whether some elements of `x` come from a Quantize, and have only been moved since.
bool is_freshly_quantized(Value x) {
  const Op* source = x.builder().producer(x.id());
  if (source == nullptr || !x.encoding()) return false;
  return source->type == OpType::Quantize ||
         (has_trait(source->type, kComputesNothing) &&
          std::ranges::any_of(x.builder().inputs_of(*source), is_freshly_quantized));
}

// The compiler would drop a Quantize together with the Dequantize, or have a Softmax give floats.
std::vector<Value> clip_in_floats(Builder& builder, const Op& op, PassContext& context) {
  if (op.type != OpType::Dequantize) return {};
  Value x = builder.value(op.inputs[0]);
  RealRange kept{-kLargestHalf, kLargestHalf};
  const Op* source = nullptr;
  for (; x.encoding(); x = builder.value(source->inputs[0])) {
    const RealRange range = real_range(x.tensor());
    kept = {std::max(kept.low, range.low), std::min(kept.high, range.high)};
    source = builder.producer(x.id());
    if (source == nullptr || !has_trait(source->type, kComputesNothing) || source->type == OpType::Concat) break;
  }
  if (source == nullptr ||
      !(is_freshly_quantized(builder.value(source->outputs[0])) ||
        (source->type == OpType::Softmax && kept.high < 0.999)) ||
      !builder.guard("unclipped_floats"))
    return {};
  const Value stored = builder.value(op.inputs[0]);
  const TensorType result = builder.value(op.outputs[0]).tensor();
  // A clamp misreads bounds below FP16's normal numbers.
  if (kept.largest_size() > 0x1p-10) {
    const size_t first = builder.program().ops.size();
    const Value clipped = clip(builder.emit(op.type, {stored}, result), kept.low, kept.high);
    if (context.accepts(builder.program(), builder.program().ops.back())) return {clipped};
    builder.retract(first);
  }
  // Otherwise, as on a chip without floats, the two must be kept apart.
  return {builder.emit(op.type, {shielded(requantized(stored, as_unsigned(stored.tensor())))}, result)};
}

}  // namespace

void keep_clipping(Program& program, PassContext& context) {
  for (const auto rule :
       {add_bias_from_right, widen_sum_by_product, part_root_from_quotient, part_from_clipped_operands})
    apply_guard(program, context, rule);
  apply_guard(program, context, [&](Builder& builder, const Op& op) { return clip_in_floats(builder, op, context); });
  // After `unclipped_sum`, which makes products.
  coarsen_products(program, context);
}

}  // namespace hexglass
