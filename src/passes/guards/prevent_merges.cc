// before: Concat(zeros, x) -> PoolAvg2d
// after:  Concat(zeros, x) -> Multiply by 1 -> PoolAvg2d
//
// HTP's compiler merges some neighbours into an op that gives other values. An op between them stops it.
#include <algorithm>
#include <set>

#include "passes/guards/rules.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

bool has_constant_border(Value x) {
  Builder& builder = x.builder();
  const Op* op = source_of(before_rearranging(x));
  if (op == nullptr) return false;
  return op->type == OpType::Pad || (op->type == OpType::Concat && reads_constant(builder, *op));
}

// Concat(zeros, line) -> Conv: the compiler makes the zeros the padding of the Conv, which is wrong for a short line.
// Int32 slices and Concats are wrong with such padding too. An int32 Mod or Cast may not compile with it, and a
// broadcast would take the integers through float32.
bool would_absorb_border(const Op& op, Value x) {
  static const std::set kIntegerOps = {OpType::Cast, OpType::Concat, OpType::ElementWiseMod, OpType::StridedSlice};
  const bool broadcasts = has_trait(op.type, kElementwise) && x.size() < x.builder().value(op.outputs[0]).size();
  const bool is_integer_op = x.type() == ElementType::int32 && (broadcasts || kIntegerOps.contains(op.type));
  const bool is_quantized_op = x.encoding() && has_trait(op.type, kReduces);
  return (is_integer_op || is_quantized_op || op.params.contains("stride")) && has_constant_border(x);
}

// Concat(zeros, x) -> Multiply or Add of a constant -> average of 7 × 7: all three merge, and give other values. A
// shield is such a product too.
bool would_pool_scaled_border(const Op& op, Value x) {
  if (op.type != OpType::PoolAvg2d || !is_float(x.type())) return false;
  if (x.dim(-1) >= kVectorLength && std::ranges::max(op.integers("filter_size")) < 6) return false;
  Builder& builder = x.builder();
  while (const Op* source = source_of(before_rearranging(x))) {
    if (!has_trait(source->type, kElementwise) || !reads_constant(builder, *source)) break;
    x = builder.value(builder.value(source->inputs[0]).constant() ? source->inputs.back() : source->inputs[0]);
  }
  return has_constant_border(x);
}

// A slice of a quantised tensor would take its border from the wrong place.
bool would_misplace_border(const Op& op, Value x) {
  return op.type == OpType::StridedSlice && x.encoding() && has_constant_border(x);
}

// A quantised LayerNorm would merge with the sum before it, and give other values.
bool would_spoil_norm(const Op& op, Value x) {
  const Op* source = source_of(before_rearranging(x));
  return op.type == OpType::LayerNorm && x.encoding() && source != nullptr && has_trait(source->type, kReduces);
}

// [192] -> Reshape [16, 12] -> MatMul -> Reshape [16, 1, 1, 32]: the compiler drops both Reshapes if the outer shapes
// agree in height and width, and the product then sums over another axis.
bool would_sum_over_wrong_axis(Value product, Value reshaped) {
  Builder& builder = product.builder();
  const Op* op = builder.producer(product.id());
  while (op != nullptr && (has_trait(op->type, kElementwise) && op->inputs.size() == 1))
    op = builder.producer(op->inputs[0]);
  if (op == nullptr || (op->type != OpType::FullyConnected && op->type != OpType::MatMul)) return false;
  const Value rows = builder.value(op->inputs[0]);
  if (source_of(rows, OpType::Reshape) == nullptr) return false;
  const Shape before = padded_to_rank(builder.value(source_of(rows, OpType::Reshape)->inputs[0]).shape(), kMaxRank + 1);
  const Shape after = padded_to_rank(reshaped.shape(), kMaxRank + 1);
  const bool keeps_rows = before.back() == rows.dim(-1) && after.back() == product.dim(-1);
  return !keeps_rows && std::equal(before.end() - 3, before.end() - 1, after.end() - 3);
}

// MatMul([2, 1, 33, 2], constant [2, 8]): the compiler makes it a convolution over a batch of lines, which gives other
// values for so few channels.
bool would_convolve_lines(const Op& op, Value rows) {
  const Op* reshaping = source_of(rows, OpType::Reshape);
  if (op.type != OpType::FullyConnected || reshaping == nullptr || rows.dim(-1) > 3) return false;
  const Shape before = padded_to_rank(rows.builder().value(reshaping->inputs[0]).shape(), kMaxRank + 1);
  return before[1] > 1 && before[2] == 1;
}

// Mul([2, 32] as [2, 4, 8, 1], [2, 32] as [2, 4, 1, 8]): the compiler multiplies first and reshapes afterwards, which
// loses the broadcast. Floats escape that, but not on v68.
bool would_lose_broadcast(const Op& op, Value x, Value previous) {
  const Op *ours = source_of(x, OpType::Reshape), *theirs = source_of(previous, OpType::Reshape);
  if (!has_trait(op.type, kElementwise) || ours == nullptr || theirs == nullptr || x.shape() == previous.shape())
    return false;
  const auto source_shape = [&](const Op* reshaping) { return x.builder().value(reshaping->inputs[0]).shape(); };
  return is_float(x.type()) ? source_shape(ours) == source_shape(theirs) : x.type() != ElementType::boolean;
}

// Reshape of int32[64] to [2, 32] goes through float32, and so rounds numbers beyond 2^24. So does any that cuts each
// row into two or four, unless the parts go to a new axis.
bool would_round_integers(Value x, Value reshaped) {
  if (x.type() != ElementType::int32 || x.rank() == 0 || reshaped.rank() < 2 || reshaped.dim(-2) == 1) return false;
  const int64_t row = reshaped.dim(-1);
  return row % kVectorLength == 0 && (x.dim(-1) == 2 * row || x.dim(-1) == 4 * row);
}

// Concat of rows of 32 floats -> Slice: the compiler takes the slice from the pieces of the Concat, at the wrong rows.
bool would_misplace_rows(const Op& op, Value x) {
  return op.type == OpType::StridedSlice && source_of(x, OpType::Concat) != nullptr && is_float(x.type()) &&
         x.rank() > 2 && x.dim(-1) == kVectorLength;
}

// Pad by edges, on top and on the left -> Conv: from the eighth row on, the window takes the wrong rows.
bool would_shift_window(const Op& op, Value x) {
  const Op* joining = op.params.contains("stride") ? source_of(x, OpType::Concat) : nullptr;
  if (joining == nullptr) return false;
  return std::ranges::any_of(x.builder().inputs_of(*joining), [&](Value piece) {
    return piece.dim(-1) == x.dim(-1) && source_of(piece, OpType::StridedSlice) != nullptr;
  });
}

// Concat of 2,000 rows -> Slice from row 4 -> Add of another slice: the last rows of the sum are wrong. So it is from
// any row in the middle of a tile of 8, as in one step of a running sum.
bool would_spoil_last_rows(const Op& op, Value x) {
  constexpr int64_t kMostSafeRows = 512;
  const Op* slicing = source_of(x, OpType::StridedSlice);
  if (op.type != OpType::ElementWiseAdd || slicing == nullptr || !is_float(x.type()) || x.rank() < 2) return false;
  return x.dim(-2) > kMostSafeRows && slicing->integers("ranges")[3 * (x.rank() - 2)] % kTileSide == kTileSide / 2 &&
         source_of(x.builder().value(slicing->inputs[0]), OpType::Concat) != nullptr;
}

// A Slice that keeps the first 8 elements of rows of 32 gets the last row wrong. So does the first quarter of rows of
// 4, 8 or 16.
bool would_lose_last_row(const Op& op, Value x) {
  if (op.type != OpType::StridedSlice || x.dim(-1) < 4 || kVectorLength % x.dim(-1) != 0) return false;
  const Shape ranges = op.integers("ranges");
  return Shape(ranges.end() - 3, ranges.end()) == Shape{0, x.dim(-1) / 4, 1};
}

// The compiler simplifies (a - b) + b to something other than a, and gets a slice that is added to itself wrong.
bool would_simplify_sum(const Op& op, Value x) {
  const Op* source = source_of(x);
  if (op.type != OpType::ElementWiseAdd || source == nullptr) return false;
  if (source->type == OpType::ElementWiseSubtract) return std::ranges::count(op.inputs, source->inputs[1]) > 0;
  return op.inputs[0] == op.inputs[1] && has_trait(source->type, kComputesNothing);
}

// MatMul with one column, plus a row of 4: the compiler makes the row the bias of the product, which has room for one
// number. It reorders sums to that end.
bool would_take_row_as_bias(const Op& op, Value x, Value sum) {
  if (op.type != OpType::ElementWiseAdd || x.rank() == 0 || x.dim(-1) == sum.dim(-1)) return false;
  if (const Op* reshaping = source_of(x, OpType::Reshape)) x = x.builder().value(reshaping->inputs[0]);
  return source_of(x, OpType::MatMul) != nullptr || source_of(x, OpType::ElementWiseAdd) != nullptr;
}

// The convolution that makes `x`, once scales and biases have merged into it.
const Op* convolution_of(Value x) {
  Builder& builder = x.builder();
  const Op* source = source_of(x);
  while (source != nullptr && has_trait(source->type, kElementwise) && reads_constant(builder, *source)) {
    const TensorId first = source->inputs.front();
    source = source_of(builder.value(builder.value(first).constant() ? source->inputs.back() : first));
  }
  return source != nullptr && source->type == OpType::Conv2d ? source : nullptr;
}

// Padded Conv1d -> Reshape that puts the steps first, or cuts them into rows: the compiler gives the convolution that
// shape, but not its padding.
bool would_turn_convolution(const Op& op, Value x, Value reshaped) {
  if (op.type != OpType::Reshape || x.rank() != kMaxRank || std::min(x.dim(1), x.dim(2)) > 1) return false;
  const Shape image = padded_to_rank(reshaped.shape(), kMaxRank);
  if (image[0] != x.dim(0) || image.back() != x.dim(3) || image == x.shape()) return false;
  const Op* convolution = convolution_of(x);
  return convolution != nullptr && std::ranges::max(convolution->integers("pad_amount")) > 0;
}

// Conv of 9 × 9 with strides of 2 over a batch -> Relu: the compiler merges the two, then cuts the kernel into pieces
// of 8 and forgets the clamp.
bool would_forget_clamp(const Op& op, Value x) {
  constexpr int64_t kLongestPiece = 8;
  if (!is_one_of(op.type, {OpType::Relu, OpType::ReluMinMax, OpType::ElementWiseMaximum, OpType::ElementWiseMinimum}))
    return false;
  const Op* convolution = is_float(x.type()) ? convolution_of(before_rearranging(x)) : nullptr;
  if (convolution == nullptr || convolution->integers("stride") != Shape{2, 2}) return false;
  const Value image = x.builder().value(convolution->inputs[0]), kernel = x.builder().value(convolution->inputs[1]);
  return image.dim(0) > 1 && std::max(kernel.dim(0), kernel.dim(1)) > kLongestPiece;
}

// Conv that gives one pixel -> Reshape into as many pixels as the Conv reads: the compiler moves the Reshape before the
// Conv.
bool would_spread_pixel(const Op& op, Value x, Value reshaped) {
  const Op* convolution = op.type == OpType::Reshape && is_float(x.type()) ? convolution_of(x) : nullptr;
  if (convolution == nullptr || x.rank() != kMaxRank || x.dim(1) * x.dim(2) > 1 || reshaped.rank() < 2) return false;
  const Value image = x.builder().value(convolution->inputs[0]);
  return reshaped.dim(-1) < x.dim(3) && reshaped.size() / reshaped.dim(-1) == image.size() / image.dim(3);
}

// Reshape -> Transpose -> Reshape of [6, 3, 1, 2]: the compiler takes it for joining windows into an image, and mixes
// the lines.
bool would_join_windows(const Op& op, Value grid) {
  const Op* reshaping = source_of(grid, OpType::Reshape);
  if (op.type != OpType::Transpose || reshaping == nullptr || op.integers("perm") != Axes{0, 2, 1, 3}) return false;
  const Value windows = grid.builder().value(reshaping->inputs[0]);
  return windows.rank() == kMaxRank && grid.dim(0) > 1 && windows.dim(0) == grid.dim(0) * grid.dim(1) &&
         std::min(windows.dim(1), windows.dim(2)) == 1;
}

// A Minimum and a Maximum would become one clamp. In 16 bits that can lose the upper bound, and in int32 it fails if
// the bounds meet.
bool would_lose_bound(const Op& op, Value x) {
  const bool is_affected = x.type() == ElementType::uint16 || x.type() == ElementType::int32;
  if (op.type != OpType::ElementWiseMaximum || !is_affected || !source_of(x, OpType::ElementWiseMinimum)) return false;
  return reads_constant(x.builder(), op);
}

// AveragePool -> Slice of the later rows: the compiler slices before the pool, and takes the wrong rows there.
bool would_slice_before_pool(const Op& op, Value x) {
  return op.type == OpType::StridedSlice && source_of(before_rearranging(x), OpType::PoolAvg2d) != nullptr;
}

// The maximum of three slices of the columns of uint8[1, 14, 10, 8] has its first rows rotated.
bool would_rotate_columns(const Op& op, Value x) {
  const Op* slicing = source_of(x, OpType::StridedSlice);
  if (!is_one_of(op.type, {OpType::ElementWiseMaximum, OpType::ElementWiseMinimum, OpType::ElementWiseMultiply}) ||
      slicing == nullptr || x.type() != ElementType::uint8 || x.rank() < 3 || x.dim(-3) <= kTileSide)
    return false;
  const Value whole = x.builder().value(slicing->inputs[0]);
  return whole.dim(-2) > x.dim(-2) || whole.dim(-3) > x.dim(-3);
}

// A quantised extreme over several axes would move before the Transpose, with the wrong axes.
bool would_reduce_wrong_axes(const Op& op, Value x) {
  return (op.type == OpType::ReduceMax || op.type == OpType::ReduceMin) && x.encoding() &&
         op.integers("axes").size() > 1 && source_of(x, OpType::Transpose) != nullptr;
}

// Whether slices have cut something off that end of an axis of `x`, or may have before it was rearranged.
bool was_cut(Value x, int64_t axis, bool at_front) {
  const Op* slicing = source_of(x, OpType::StridedSlice);
  if (slicing == nullptr) return source_of(before_rearranging(x), OpType::StridedSlice) != nullptr;
  const Value whole = x.builder().value(slicing->inputs[0]);
  const Shape ranges = slicing->integers("ranges");
  return (at_front ? ranges[3 * axis] > 0 : ranges[3 * axis + 1] < whole.dim(axis)) || was_cut(whole, axis, at_front);
}

// A border would be filled with what a slice has cut off there.
bool would_restore_cut(const Op& op, Value x) {
  if (op.type == OpType::Pad) return source_of(before_rearranging(x), OpType::StridedSlice) != nullptr;
  if (op.type != OpType::Concat) return false;
  const int64_t axis = std::get<uint32_t>(op.params.at("axis"));
  const auto is_constant = [&](TensorId id) { return x.builder().value(id).constant().has_value(); };
  return (is_constant(op.inputs.front()) && was_cut(x, axis, /*at_front=*/true)) ||
         (is_constant(op.inputs.back()) && was_cut(x, axis, /*at_front=*/false));
}

// A function of `x` would become the activation of a convolution, which has a coarse table: Tanh is 3% low for small
// values, and Sigmoid 0.004 off. Products and sums become convolutions too, and then read past an operand of one line.
bool would_tabulate(Value x) {
  static const std::set kConvolving = {OpType::Conv2d,
                                       OpType::Conv3d,
                                       OpType::DepthWiseConv2d,
                                       OpType::TransposeConv2d,
                                       OpType::FullyConnected,
                                       OpType::MatMul,
                                       OpType::ElementWiseAdd,
                                       OpType::ElementWiseSubtract,
                                       OpType::ElementWiseMultiply,
                                       OpType::ElementWiseDivide,
                                       OpType::PoolAvg2d};
  const Op* source = source_of(before_rearranging(x));
  return is_float(x.type()) && source != nullptr && kConvolving.contains(source->type);
}

// After a product and its bias, a PRelu is wrong from the fifth row on if its slopes lie along the rows.
bool would_misread_slopes(const Op& op, Value x) {
  if (op.type != OpType::Prelu) return false;
  Builder& builder = x.builder();
  Value product = before_rearranging(x);
  if (const Op* sum = source_of(product, OpType::ElementWiseAdd); sum != nullptr && reads_constant(builder, *sum))
    product = before_rearranging(builder.value(sum->inputs[builder.value(sum->inputs[0]).constant() ? 1 : 0]));
  if (source_of(product, OpType::FullyConnected) == nullptr) return false;
  const Value slopes = builder.value(op.inputs[1]);
  return slopes.size() > 1 && slopes.dim(-1) != slopes.size();
}

// In (x + constant) * number, the first element of the constant would stand for all of it, unless it is on the left.
std::vector<Value> add_constant_from_left(Builder& builder, const Op& op) {
  if (op.type != OpType::ElementWiseMultiply) return {};
  std::vector<Value> factors = builder.inputs_of(op);
  if (factors[0].constant()) std::swap(factors[0], factors[1]);
  const Op* sum = factors[0].made_by(OpType::ElementWiseAdd);
  if (sum == nullptr || !is_float(factors[0].type()) || !factors[1].constant() || factors[1].size() > 1) return {};
  const Value x = builder.value(sum->inputs[0]), offsets = builder.value(sum->inputs[1]);
  if (!offsets.constant() || offsets.size() == 1 || !builder.guard("offsets_then_gain")) return {};
  factors[0] = builder.emit(OpType::ElementWiseAdd, {offsets, x}, factors[0].tensor());
  return {builder.emit(op.type, factors, builder.value(op.outputs[0]).tensor())};
}

// Whether the input at `index` would merge with the op.
bool needs_shield(Builder& builder, const Op& op, const std::vector<Value>& inputs, size_t index) {
  const Value x = inputs[index], y = builder.value(op.outputs[0]);
  return (would_absorb_border(op, x) && builder.guard("absorbed_border")) ||
         (would_misplace_border(op, x) && builder.guard("slice_of_border")) ||
         (would_spoil_norm(op, x) && builder.guard("norm_of_sum")) ||
         (would_restore_cut(op, x) && builder.guard("slice_then_border")) ||
         (would_simplify_sum(op, x) && builder.guard("simplified_sum")) ||
         (would_misplace_rows(op, x) && builder.guard("slice_of_joined_rows")) ||
         (would_shift_window(op, x) && builder.guard("window_over_edges")) ||
         (would_spoil_last_rows(op, x) && builder.guard("sum_of_shifted_rows")) ||
         (would_convolve_lines(op, x) && builder.guard("product_of_lines")) ||
         (would_take_row_as_bias(op, x, y) && builder.guard("row_as_bias")) ||
         (would_join_windows(op, x) && builder.guard("joined_windows")) ||
         (would_slice_before_pool(op, x) && builder.guard("slice_of_pool")) ||
         (would_reduce_wrong_axes(op, x) && builder.guard("extreme_after_transpose")) ||
         (would_lose_bound(op, x) && builder.guard("merged_bounds")) ||
         (op.type == OpType::Reshape && would_sum_over_wrong_axis(x, y) && builder.guard("product_between_reshapes")) ||
         (index > 0 && would_lose_broadcast(op, x, inputs[index - 1]) && builder.guard("reshaped_broadcast"));
}

// Below this, both a Sigmoid and its product with its argument are zero in FP16.
constexpr float kFlatSigmoid = -24;

// The Sigmoids of x * Sigmoid(1.702 * x) after a FullyConnected. The compiler makes an exact op of those three.
std::set<TensorId> scaled_gates(const Program& program) {
  std::map<TensorId, const Op*> producers;
  std::map<TensorId, int> readers;
  for (const Op& op : program.ops) {
    producers[op.outputs[0]] = &op;
    for (const TensorId id : op.inputs) ++readers[id];
  }
  for (const Port& output : program.outputs) ++readers[output.tensor];
  const auto sole = [&](TensorId id, OpType op_type) {
    return readers[id] == 1 && producers[id] != nullptr && producers[id]->type == op_type ? producers[id] : nullptr;
  };
  std::set<TensorId> gates;
  for (const Op& op : program.ops) {
    const Op* sigmoid = op.type == OpType::ElementWiseMultiply ? sole(op.inputs[1], OpType::Sigmoid) : nullptr;
    const Op* scaling = sigmoid != nullptr ? sole(sigmoid->inputs[0], OpType::ElementWiseMultiply) : nullptr;
    if (scaling == nullptr || scaling->inputs[0] != op.inputs[0]) continue;
    const std::optional<Constant>& factor = program.tensors[scaling->inputs[1]].constant;
    const Op* source = producers[op.inputs[0]];
    while (source != nullptr && is_one_of(source->type, {OpType::Reshape, OpType::Cast}))
      source = producers[source->inputs[0]];
    if (factor && factor->size() == 1 && source != nullptr && source->type == OpType::FullyConnected)
      gates.insert(op.inputs[1]);
  }
  return gates;
}

// In x * Sigmoid(clamped x), both read the clamp. The compiler then makes one op of them, at half the cost.
void share_clamp_with_gate(std::vector<Value>& factors) {
  for (const size_t gate : {0, 1}) {
    const Op* sigmoid = factors[gate].made_by(OpType::Sigmoid);
    if (sigmoid == nullptr) continue;
    const Value argument = factors[gate].builder().value(sigmoid->inputs[0]);
    const Op* clamp = argument.made_by(OpType::ReluMinMax);
    if (clamp != nullptr && clamp->inputs[0] == factors[1 - gate].id() &&
        std::get<float>(clamp->params.at("min_value")) == kFlatSigmoid &&
        std::get<float>(clamp->params.at("max_value")) == kLargestHalf)
      factors[1 - gate] = argument;
  }
}

std::vector<Value> kept_apart(Builder& builder, const Op& op, bool is_scaled_gate) {
  const Value y = builder.value(op.outputs[0]);
  std::vector<Value> inputs = builder.inputs_of(op);
  if (would_lose_last_row(op, inputs[0]) && builder.guard("first_quarter_slice"))
    return {slice(shielded(slice(inputs[0], y.rank() - 1, 0, y.dim(-1) + 1)), y.rank() - 1, 0, y.dim(-1))};
  if (op.type == OpType::Reshape && would_round_integers(inputs[0], y) && builder.guard("integer_row_split"))
    inputs[0] =
        shielded(builder.emit(OpType::Reshape, inputs, y.tensor().with_shape({y.size() / y.dim(-1), 1, y.dim(-1)})));
  // A shield does not stop this one.
  if (would_spread_pixel(op, inputs[0], y) && builder.guard("spread_pixel"))
    return {elementwise(OpType::ElementWiseNeg, {reshape(elementwise(OpType::ElementWiseNeg, inputs), y.shape())})};
  if (would_pool_scaled_border(op, inputs[0]) && builder.guard("pool_of_scaled_border")) {
    const Value negated = builder.emit(op.type, {elementwise(OpType::ElementWiseNeg, inputs)}, y.tensor(), op.params);
    return {elementwise(OpType::ElementWiseNeg, {negated})};
  }
  // A bare shield keeps the tiles, and their fault.
  for (Value& x : inputs) {
    if (would_rotate_columns(op, x) && builder.guard("maximum_of_slices"))
      x = reshape(shielded(reshape(x, {x.size()})), x.shape());
  }
  // A bare shield would merge into the convolution as well.
  if (would_turn_convolution(op, inputs[0], y) && builder.guard("turned_convolution"))
    inputs[0] = shielded(reshape(inputs[0], {y.size()}));
  if (would_forget_clamp(op, inputs[0]) && builder.guard("clamp_after_large_kernel"))
    inputs[0] = reshape(shielded(reshape(inputs[0], {inputs[0].size()})), inputs[0].shape());
  // The clamp becomes that activation instead, and lies where the Tanh is flat.
  if (op.type == OpType::Tanh && would_tabulate(inputs[0]) && builder.guard("tanh_as_activation"))
    inputs[0] = clip(inputs[0], -16, 16);
  if (op.type == OpType::Sigmoid && would_tabulate(inputs[0]) && !is_scaled_gate &&
      builder.guard("sigmoid_as_activation"))
    inputs[0] = clip(inputs[0], kFlatSigmoid, kLargestHalf);
  if (op.type == OpType::ElementWiseMultiply) share_clamp_with_gate(inputs);
  if (would_misread_slopes(op, inputs[0]) && builder.guard("slopes_along_rows")) {
    if (!y.encoding()) return {clip(inputs[0], 0, kLargestHalf) + clip(inputs[0], -kLargestHalf, 0) * inputs[1]};
    inputs[0] = fenced(inputs[0]);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (needs_shield(builder, op, inputs, i)) inputs[i] = shielded(inputs[i]);
  }
  if (std::ranges::equal(inputs, op.inputs, {}, &Value::id)) return {};
  std::vector<TensorType> outputs;
  for (const TensorId id : op.outputs) outputs.push_back(builder.value(id).tensor());
  return builder.emit_many(op.type, inputs, outputs, op.params);
}

}  // namespace

void prevent_merges(Program& program, PassContext& context) {
  const std::set<TensorId> gates = scaled_gates(program);
  apply_guard(program, context,
              [&](Builder& builder, const Op& op) { return kept_apart(builder, op, gates.contains(op.outputs[0])); });
  // Last, since a shield is such a product too.
  apply_guard(program, context, add_constant_from_left);
}

}  // namespace hexglass
