// before: Tanh -> Multiply               Conv2d(9 × 9, pads of 4)
// after:  Tanh -> Maximum -> Multiply    Pad -> Conv2d(9 × 9)
//
// Quantised ops that HTP gets wrong beside a certain neighbour, or at a certain shape.
#include <algorithm>

#include "passes/guards/rules.h"
#include "program/movement.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

// The compiler would merge the two into a kernel that is wrong for 16 rows. The bound lies below any Tanh.
std::vector<Value> part_tanh_from_product(Builder& builder, const Op& op) {
  constexpr int64_t kRows = 16;
  if (op.type != OpType::ElementWiseMultiply) return {};
  const Value y = builder.value(op.outputs[0]);
  if (y.type() != ElementType::uint16) return {};
  std::vector<Value> factors = builder.inputs_of(op);
  for (Value& x : factors) {
    const Op* source = source_before(x, {OpType::Convert, OpType::Reshape, OpType::Transpose});
    if (source == nullptr || source->type != OpType::ElementWiseNeuron || source->params.contains("alpha")) continue;
    const auto has_16_rows = [](Value z) {
      return z.rank() > 1 && z.dim(-2) == kRows && z.size() == kRows * z.dim(-1);
    };
    if (!(has_16_rows(x) || has_16_rows(y) || has_16_rows(builder.value(source->outputs[0]))) ||
        !builder.guard("tanh_times_16_rows"))
      continue;
    const Value bound = builder.constant(Constant::filled({x.type(), {}}, 0), Encoding::of(0x1p-14, 32768));
    x = builder.emit(OpType::ElementWiseMaximum, {x, bound}, x.tensor());
  }
  if (std::ranges::equal(factors, op.inputs, {}, &Value::id)) return {};
  return {builder.emit(op.type, factors, y.tensor())};
}

// The kernel for this first layer pads with the integer 0, and not with the zero point.
std::vector<Value> pad_before_9_by_9(Builder& builder, const Op& op) {
  if (op.type != OpType::Conv2d) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Value x = inputs[0];
  const Shape& kernel = inputs[1].shape();
  if (!x.encoding() || x.encoding()->zero_point() == 0 || Shape(kernel.begin(), kernel.end() - 1) != Shape{9, 9, 3} ||
      op.integers("pad_amount") != Shape(4, 4) || !builder.guard("conv_9_by_9_border")) {
    return {};
  }
  inputs[0] = builder.emit(
      OpType::Pad, {x}, x.tensor().with_shape({x.dim(0), x.dim(1) + 8, x.dim(2) + 8, x.dim(3)}),
      {{"scheme", 0U}, {"pad_amount", unsigned_pairs({0, 4, 4, 0}, {0, 4, 4, 0})}, {"pad_constant_value", 0.0F}});
  Params params = op.params;
  params["pad_amount"] = unsigned_pairs({0, 0}, {0, 0});
  return {builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), params)};
}

// One tap would become a product of elements, which overflows for a small factor. The second tap is zero.
std::vector<Value> give_depthwise_two_taps(Builder& builder, const Op& op) {
  constexpr double kSmallestFactor = 0x1p-15;
  if (op.type != OpType::DepthWiseConv2d) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Value weights = inputs[1], y = builder.value(op.outputs[0]);
  if (y.type() != ElementType::uint16 || !weights.constant() || weights.size() != weights.dim(-1)) return {};
  const Encoding& encoding = weights.encoding().value();
  const double factor = step_of(inputs[0].tensor()) * std::ranges::min(encoding.scales) / step_of(y.tensor());
  if (encoding.axis < 0 || factor >= kSmallestFactor || !builder.guard("one_tap_tiny_factor")) return {};
  std::vector<double> taps = weights.constant()->numbers();
  taps.resize(2 * taps.size());
  inputs[1] = builder.constant(Constant::of({weights.type(), {1, 2, 1, weights.size()}}, taps), encoding);
  const Shape pads = op.integers("pad_amount");
  Params params = op.params;
  params["dilation"] = unsigned_list({1, 1});
  params["pad_amount"] = unsigned_pairs({pads[0], pads[2]}, {pads[1], pads[3] + 1});
  return {builder.emit(op.type, inputs, y.tensor(), params)};
}

// The compiler never ends for one number times weights with a scale for each channel. It does for two rows.
std::vector<Value> repeat_single_number(Builder& builder, const Op& op) {
  if (op.type != OpType::FullyConnected) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Value x = inputs[0], y = builder.value(op.outputs[0]);
  if (x.type() != ElementType::uint16 || x.size() > 1 || inputs[1].encoding().value().axis < 0 ||
      !builder.guard("product_of_one_number"))
    return {};
  inputs[0] = builder.emit(OpType::Concat, {x, x}, x.tensor().with_shape({2, 1}), {{"axis", 0U}});
  return {slice(builder.emit(op.type, inputs, y.tensor().with_shape({2, y.size()}), op.params), 0, 0, 1)};
}

// The compiler would drop a sum with zero, and its change of encoding too. A quantiser rounds a norm's epsilon to zero.
std::vector<Value> convert_for_sum_with_zero(Builder& builder, const Op& op) {
  const Value y = builder.value(op.outputs[0]);
  if ((op.type != OpType::ElementWiseAdd && op.type != OpType::ElementWiseSubtract) || !y.encoding()) return {};
  for (size_t i = op.type == OpType::ElementWiseAdd ? 0 : 1; i < 2; ++i) {
    const Value term = builder.value(op.inputs[i]), x = builder.value(op.inputs[1 - i]);
    if (uniform_value(term) == static_cast<double>(term.encoding().value().zero_point()) && x.shape() == y.shape() &&
        x.encoding() != y.encoding() && builder.guard("sum_with_zero"))
      return {requantized(x, y.tensor())};
  }
  return {};
}

// The 8-bit kernel for 2 × 2 in strides of 2 is wrong for up to four channels. This one has a third column, of zeros.
std::vector<Value> widen_depthwise_2_by_2(Builder& builder, const Op& op) {
  if (op.type != OpType::DepthWiseConv2d) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Value weights = inputs[1];
  const int64_t channels = weights.dim(3);
  if (inputs[0].type() != ElementType::uint8 || !weights.constant() || weights.shape() != Shape{2, 2, 1, channels} ||
      channels > 4 || op.integers("stride") != Shape{2, 2} || !builder.guard("depthwise_2_by_2"))
    return {};
  std::vector<double> taps = weights.constant()->numbers();
  const auto zero = static_cast<double>(weights.encoding().value().zero_point());
  for (const int64_t row : {2, 1}) taps.insert(taps.begin() + row * 2 * channels, channels, zero);
  inputs[1] = builder.constant(Constant::of({weights.type(), {2, 3, 1, channels}}, taps), weights.encoding());
  const Shape pads = op.integers("pad_amount");
  Params params = op.params;
  params["pad_amount"] = unsigned_pairs({pads[0], pads[2]}, {pads[1], pads[3] + 1});
  return {builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), params)};
}

// With many indices, rows of an odd number of bytes or pairs of bytes are misplaced. A row gets one more.
std::vector<Value> gather_from_even_rows(Builder& builder, const Op& op) {
  constexpr int64_t kMostIndices = 256;
  if (op.type != OpType::Gather) return {};
  const Value table = builder.value(op.inputs[0]), indices = builder.value(op.inputs[1]);
  const int64_t axis = std::get<int32_t>(op.params.at("axis"));
  const Shape rows = around_axis(table.shape(), axis);
  if (!table.encoding() || element_size(table.type()) != 1 || rows[0] == 1 || rows[1] % 2 == 0 || rows[2] > 2 ||
      indices.dim(-1) <= kMostIndices || !builder.guard("odd_row_gather")) {
    return {};
  }
  Shape column = table.shape();
  column[axis] = 1;
  const Value filler = builder.constant(Constant::filled({table.type(), column}, 0), table.encoding());
  Shape shape = table.shape();
  ++shape[axis];
  const Value even =
      builder.emit(OpType::Concat, {table, filler}, table.tensor().with_shape(shape), {{"axis", unsigned_param(axis)}});
  return {gather(even, axis, indices)};
}

// The axis, counted from the end, after which the op puts a quantised constant; 0 if it does not.
int64_t bordered_axis(const Program& program, const Op& op) {
  const Tensor& last = program.tensors[op.inputs.back()];
  if (op.type != OpType::Concat || !last.constant || !last.encoding) return 0;
  return std::get<uint32_t>(op.params.at("axis")) - std::ssize(last.shape);
}

// Columns at the end are left unwritten if another axis gets a border too, and after some pools. Single lines escape
// that.
std::vector<Value> add_columns_to_lines(Builder& builder, const Op& op) {
  const Value y = builder.value(op.outputs[0]);
  if (bordered_axis(builder.program(), op) != -1 || !builder.guard("corner_border")) return {};
  const int64_t lines = y.size() / y.dim(-1);
  std::vector<Value> pieces = builder.inputs_of(op);
  if (lines == 1) {
    // Before a product, the end of a lone line is left unwritten too.
    for (Value& x : pieces) x = reshape(x, {x.size(), 1});
    return {reshape(builder.emit(op.type, pieces, y.tensor().with_shape({y.size(), 1}), {{"axis", 0U}}), y.shape())};
  }
  for (Value& x : pieces) x = reshape(x, {lines, 1, x.dim(-1)});
  return {
      reshape(builder.emit(op.type, pieces, y.tensor().with_shape({lines, 1, y.dim(-1)}), {{"axis", 2U}}), y.shape())};
}

// [2] + constant [7, 2] -> Reshape [7, 1, 2] -> Multiply by a number: only the first row is right, unless the constant
// is on the left.
std::vector<Value> add_larger_constant_from_left(Builder& builder, const Op& op) {
  if (op.type != OpType::ElementWiseAdd) return {};
  const Value x = builder.value(op.inputs[0]), offsets = builder.value(op.inputs[1]), y = builder.value(op.outputs[0]);
  if (!y.encoding() || !offsets.constant() || x.size() == y.size() || !builder.guard("sum_with_larger_constant"))
    return {};
  return {builder.emit(op.type, {offsets, x}, y.tensor())};
}

// The shapes at which the compiler rearranges an image before its one op for x * Sigmoid(x).
bool has_awkward_height(Value x) {
  return x.rank() > 2 && x.dim(-3) > kTileSide && (x.dim(-3) <= kTileSide + kTileSide / 2 || x.dim(-2) <= kTileSide);
}

// The same for any shape that the elements of `x` have had since they were computed.
bool has_had_awkward_height(Value x) {
  const Op* op = x.builder().producer(x.id());
  return has_awkward_height(x) || (op != nullptr && is_one_of(op->type, {OpType::Reshape, OpType::Transpose}) &&
                                   has_had_awkward_height(x.builder().value(op->inputs[0])));
}

// x * Sigmoid(x) of uint16[1, 10, 10, 8] becomes one op, which gives other values.
std::vector<Value> part_gate_from_awkward_image(Builder& builder, const Op& op) {
  if (op.type != OpType::ElementWiseMultiply) return {};
  std::vector<Value> factors = builder.inputs_of(op);
  for (const size_t gate : {0, 1}) {
    const Op* sigmoid = source_before(factors[gate], {OpType::Reshape, OpType::Transpose});
    if (factors[gate].type() != ElementType::uint16 || sigmoid == nullptr || sigmoid->type != OpType::Sigmoid) continue;
    const Value x = builder.value(sigmoid->inputs[0]);
    if (before_rearranging(x).id() != before_rearranging(factors[1 - gate]).id() ||
        !(has_had_awkward_height(x) || has_had_awkward_height(factors[gate])) || !builder.guard("swish_height_16_bit"))
      continue;
    factors[gate] = fenced(factors[gate]);
    return {builder.emit(op.type, factors, builder.value(op.outputs[0]).tensor())};
  }
  return {};
}

// The compiler never ends if the product of two steps is a hair more than a step of the result. It rounds as it works
// that out, so a hair less is no safer.
std::vector<Value> coarsen_product_of_equal_step(Builder& builder, const Op& op) {
  const Value y = builder.value(op.outputs[0]);
  if (op.type != OpType::ElementWiseMultiply || !y.encoding()) return {};
  const std::vector<Value> factors = builder.inputs_of(op);
  const double step = step_of(factors[0].tensor()) * step_of(factors[1].tensor());
  const double excess = step / step_of(y.tensor()) - 1;
  if (excess == 0 || excess < -0x1p-22 || excess > 0x1p-15 || !builder.guard("product_of_equal_step")) return {};
  const TensorType coarser{y.type(), y.shape(), Encoding::of(step * (1 + 0x1p-13), y.encoding()->zero_point())};
  return {requantized(builder.emit(op.type, factors, coarser), y.tensor())};
}

// A PRelu of computed uint16[72, 2100] crashes, or leaves its last rows unwritten. As a column of rows it does not.
std::vector<Value> stack_long_rows_of_prelu(Builder& builder, const Op& op) {
  constexpr int64_t kLongestSafeRow = 2048, kMostSafeRows = 32;
  if (op.type != OpType::Prelu) return {};
  const Value x = builder.value(op.inputs[0]), slopes = builder.value(op.inputs[1]), y = builder.value(op.outputs[0]);
  if (x.type() != ElementType::uint16 || x.rank() < 2 || x.dim(-1) <= kLongestSafeRow || x.dim(-2) <= kMostSafeRows ||
      x.size() > x.dim(-2) * x.dim(-1) || !builder.guard("prelu_of_long_rows"))
    return {};
  const auto stacked = [](Value z) { return z.size() == 1 ? z : reshape(z, {z.size() / z.dim(-1), 1, z.dim(-1)}); };
  const Value rows = stacked(x);
  return {reshape(builder.emit(op.type, {rows, stacked(slopes)}, y.tensor().with_shape(rows.shape())), y.shape())};
}

// The mean of each row of uint8[16, 512, 8] is right only in the first 8 images, and sums fare alike. As one list of
// rows, all are right.
std::vector<Value> mean_of_listed_rows(Builder& builder, const Op& op) {
  constexpr int64_t kMostSafeRows = 64;
  if (!is_one_of(op.type, {OpType::ReduceMean, OpType::ReduceSum})) return {};
  const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
  if (x.type() != ElementType::uint8 || op.integers("axes") != Shape{x.rank() - 1} || x.rank() < 3 ||
      x.dim(-2) <= kMostSafeRows || y.size() == x.dim(-2) || !builder.guard("mean_of_many_images"))
    return {};
  Params params = op.params;
  params["axes"] = unsigned_list({1});
  const Value rows = reshape(x, {y.size(), x.dim(-1)});
  return {reshape(builder.emit(op.type, {rows}, y.tensor().with_shape({y.size(), 1}), params), y.shape())};
}

}  // namespace

void coarsen_products(Program& program, PassContext& context) {
  apply_guard(program, context, coarsen_product_of_equal_step);
}

void reroute_quantized(Program& program, PassContext& context) {
  for (const auto rule : {convert_for_sum_with_zero, part_tanh_from_product, pad_before_9_by_9, give_depthwise_two_taps,
                          widen_depthwise_2_by_2, repeat_single_number, gather_from_even_rows, mean_of_listed_rows,
                          add_larger_constant_from_left, part_gate_from_awkward_image, stack_long_rows_of_prelu})
    apply_guard(program, context, rule);
  apply_guard(program, context, add_columns_to_lines);
}

}  // namespace hexglass
