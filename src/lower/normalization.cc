// Norms over the axes that a node names.
#include "lower/normalization.h"

#include <algorithm>

#include "lower/reduction.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// Whether `parameter` is a constant that varies along `axes` of `x`, and no others.
bool spans_exactly(const std::optional<Value>& parameter, Value x, const Axes& axes) {
  Shape spanned(x.rank(), 1);
  for (const int64_t axis : axes) spanned[axis] = x.dim(axis);
  return parameter && parameter->constant() && padded_to_rank(parameter->shape(), x.rank()) == spanned;
}

// Applies `on_rows` to `x` with `axes` merged into its last.
Value with_axes_last(Value x, const Axes& axes, const std::function<Value(Value)>& on_rows) {
  Axes order = axis_range(0, x.rank());
  std::stable_partition(order.begin(), order.end(),
                        [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
  const Value moved = transpose(x, order);
  const int64_t first = x.rank() - std::ssize(axes);
  const Shape matrix = {element_count(moved.shape(), 0, first), element_count(moved.shape(), first, x.rank())};
  const Value rows = x.rank() <= kMaxRank && axes.size() == 1 ? moved : reshape(moved, matrix);
  return transpose(reshape(on_rows(rows), moved.shape()), inverse(order));
}

Value scaled_and_shifted(Value x, const std::optional<Value>& scale, const std::optional<Value>& bias) {
  if (scale) x = x * *scale;
  return bias ? x + *bias : x;
}

// A scale or bias for HTP's norms, which cannot do without.
Value norm_parameter(Value rows, const std::optional<Value>& given, double neutral) {
  const Shape shape = {rows.dim(-1)};
  return given ? reshape(*given, shape) : rows.builder().constant(Constant::filled({rows.type(), shape}, neutral));
}

// HTP normalises the last axis only, and takes a scale and bias only along that axis.
Value norm_over_axes(OpType op_type, Value x, const Axes& axes, double epsilon, std::optional<Value> scale,
                     std::optional<Value> bias) {
  std::optional<Value> own_scale, own_bias;
  if (spans_exactly(scale, x, axes)) own_scale.swap(scale);
  if (!scale && spans_exactly(bias, x, axes)) own_bias.swap(bias);
  const Value normal = with_axes_last(x, axes, [&](Value rows) {
    return x.builder().emit(op_type, {rows, norm_parameter(rows, own_scale, 1), norm_parameter(rows, own_bias, 0)},
                            rows.tensor(),
                            {{"axes", unsigned_list({rows.rank() - 1})}, {"epsilon", static_cast<float>(epsilon)}});
  });
  return scaled_and_shifted(normal, scale, bias);
}

// The types of a norm's inputs may differ from each other, and HTP's may not.
std::optional<Value> input_as_output_type(Lowering& op, size_t index) {
  return op.has_input(index) ? std::optional(convert(op.input(index), op.output_type())) : std::nullopt;
}

Axes axes_from_axis_on(Lowering& op) {
  op.ignore({"stash_type"});
  return axis_range(op.axis("axis", -1, op.input(0).rank()), op.input(0).rank());
}

void output_inverse_deviation(Lowering& op, size_t index, Value centred, const Axes& axes, double epsilon) {
  op.output(index, convert(1 / root_mean_square(centred, axes, epsilon), op.output_type(index)));
}

void lower_layer_normalization(Lowering& op) {
  const Value x = op.input(0);
  const Axes axes = axes_from_axis_on(op);
  const double epsilon = op.real("epsilon", 1e-5);
  op.output(0, layer_norm(convert(x, op.output_type()), axes, epsilon, input_as_output_type(op, 1),
                          input_as_output_type(op, 2)));
  if (!op.wants_output(1) && !op.wants_output(2)) return;
  const Value mean = reduce(OpType::ReduceMean, x, axes);
  if (op.wants_output(1)) op.output(1, convert(mean, op.output_type(1)));
  if (op.wants_output(2)) output_inverse_deviation(op, 2, x - mean, axes, epsilon);
}

void lower_rms_normalization(Lowering& op) {
  const Value x = op.input(0);
  const Axes axes = axes_from_axis_on(op);
  const double epsilon = op.real("epsilon", 1e-5);
  op.output(0, rms_norm(convert(x, op.output_type()), axes, epsilon, input_as_output_type(op, 1)));
  if (op.wants_output(1)) output_inverse_deviation(op, 1, x, axes, epsilon);
}

// A norm that the model spells out, over any axes.
auto fused_norm(OpType op_type) {
  return [=](Lowering& op) {
    op.output(0, norm_over_axes(op_type, convert(op.input(0), op.output_type()), op.integers("axes"),
                                op.real("epsilon", 0), input_as_output_type(op, 1), input_as_output_type(op, 2)));
  };
}

void lower_mean_variance_normalization(Lowering& op) {
  const Value x = op.input(0);
  // ONNX adds 1e-9 to the deviation.
  op.output(0, layer_norm(x, normalized_axes(op.integers("axes", {0, 2, 3}), x.rank()), 1e-18));
}

void lower_lp_normalization(Lowering& op) {
  const Value x = op.input(0);
  const int64_t axis = op.axis("axis", -1, x.rank()), p = op.integer("p", 2);
  require(p == 1 || p == 2, "its p is {}, and ONNX defines only 1 and 2", p);
  // A unit vector's sizes add up to between 1 and the root of their count, however large or small `x` is.
  const Value unit = unit_vectors(x, {axis});
  op.output(0, p == 2 ? unit : unit / clip(reduce(OpType::ReduceSum, abs(unit), {axis}), 0.5, kLargestHalf));
}

void lower_fused_l2_normalization(Lowering& op) {
  op.output(0, unit_vectors(convert(op.input(0), op.output_type()), op.integers("axes"), op.real("epsilon", 0)));
}

// The norm of input + skip + bias. Only the form with a mean has a beta, which comes before the bias.
auto skip_norm(OpType op_type, bool has_beta) {
  return [=](Lowering& op) {
    const size_t bias = has_beta ? 4 : 3;
    const Value sum = scaled_and_shifted(op.input(0) + op.input(1), std::nullopt, op.optional_input(bias));
    op.output(0, norm_over_axes(op_type, sum, {sum.rank() - 1}, op.real("epsilon", 1e-12), op.input(2),
                                has_beta ? op.optional_input(3) : std::nullopt));
    op.output(3, sum);
  };
}

Value rows_of_table(Value table, Value indices) {
  Shape shape = indices.shape();
  shape.push_back(table.dim(1));
  return table.builder().emit(OpType::Gather, {table, indices}, {table.type(), shape}, {{"axis", 0}});
}

void lower_embed_layer_normalization(Lowering& op) {
  const Value words = op.input(0), places = op.input(3);
  const int64_t batch = words.dim(0), length = words.dim(1);
  require(op.has_input(8) || length <= places.dim(0), "it has {} tokens, and embeddings for {} positions", length,
          places.dim(0));
  const Value positions =
      op.has_input(8) ? op.input(8) : op.constant(Constant::of({words.type(), {1, length}}, axis_range(0, length)));
  Value sum = rows_of_table(op.input(2), words) + rows_of_table(places, positions);
  if (op.has_input(1)) sum = sum + rows_of_table(op.input(4), op.input(1));
  op.output(0, layer_norm(sum, {2}, op.real("epsilon", 1e-12), op.input(5), op.input(6)));
  op.output(2, sum);

  op.ignore({"mask_index_type"});
  if (!op.wants_output(1)) return;
  if (!op.has_input(7)) return op.output(1, op.constant(Constant::filled({words.type(), {batch}}, 0)));
  const Value mask = op.input(7), attended = predicate(OpType::ElementWiseEqual, {mask, scalar(mask, 1)});
  op.output(1, reshape(reduce(OpType::ReduceSum, convert(attended, mask.type()), {1}), {batch}));
}

}  // namespace

Value layer_norm(Value x, const Axes& axes, double epsilon, const std::optional<Value>& scale,
                 const std::optional<Value>& bias) {
  return norm_over_axes(OpType::LayerNorm, x, axes, epsilon, scale, bias);
}

Value rms_norm(Value x, const Axes& axes, double epsilon, const std::optional<Value>& scale,
               const std::optional<Value>& bias) {
  return norm_over_axes(OpType::RmsNorm, x, axes, epsilon, scale, bias);
}

Value unit_vectors(Value x, const Axes& axes, double epsilon) {
  // HTP's epsilon bounds the square of the length.
  const auto least = static_cast<float>(std::max(epsilon * epsilon, 1e-20));
  return with_axes_last(x, axes, [&](Value rows) {
    return x.builder().emit(OpType::L2Norm, {rows}, rows.tensor(),
                            {{"axis", unsigned_param(rows.rank() - 1)}, {"epsilon", least}});
  });
}

Operators normalization_operators() {
  return {
      {"LayerNormalization", lower_layer_normalization},
      {"LpNormalization", lower_lp_normalization},
      {"MeanVarianceNormalization", lower_mean_variance_normalization},
      {"RMSNormalization", lower_rms_normalization},
      {"SimplifiedLayerNormalization", lower_rms_normalization},
      {"com.microsoft.EmbedLayerNormalization", lower_embed_layer_normalization},
      {"com.microsoft.SkipLayerNormalization", skip_norm(OpType::LayerNorm, true),
       "Without the mean and deviation outputs."},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm(OpType::RmsNorm, false),
       "Without the mean and deviation outputs."},
      {"hexglass.L2Normalization", lower_fused_l2_normalization},
      {"hexglass.LayerNormalization", fused_norm(OpType::LayerNorm)},
      {"hexglass.RMSNormalization", fused_norm(OpType::RmsNorm)},
  };
}

}  // namespace hexglass
