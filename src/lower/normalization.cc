#include <cmath>

#include "lower/registry.h"

namespace hexglass {
namespace {

// Whether `parameter` is a constant with one value for each element of `normalized`, and no more.
bool spans_exactly(const std::optional<Value>& parameter, const Shape& normalized) {
  return parameter && parameter->constant() &&
         padded_to_rank(parameter->shape(), std::ssize(normalized)) == padded_to_rank(normalized, parameter->rank());
}

// HTP normalises the last axis only, needs a scale, and takes a scale and bias only along that axis.
void lower_layer_normalization(Lowering& op) {
  const Value x = op.input(0);
  const int64_t axis = op.axis("axis", -1, x.rank());
  op.ignore({"stash_type"});
  const Shape normalized(x.shape().begin() + axis, x.shape().end());
  const int64_t width = element_count(normalized);
  const std::optional<Value> scale = op.optional_input(1), bias = op.optional_input(2);
  const bool takes_scale = spans_exactly(scale, normalized);
  const bool takes_bias = (takes_scale || !scale) && spans_exactly(bias, normalized);

  const Value rows =
      x.rank() <= kMaxRank && axis == x.rank() - 1 ? x : reshape(x, {element_count(x.shape(), 0, axis), width});
  const auto parameter = [&](bool taken, const std::optional<Value>& given, double neutral) {
    return taken ? reshape(*given, {width}) : op.constant(Constant::filled({x.type(), {width}}, neutral));
  };
  Value y =
      op.emit("LayerNorm", {rows, parameter(takes_scale, scale, 1), parameter(takes_bias, bias, 0)}, rows.tensor(),
              {{"axes", unsigned_list({rows.rank() - 1})}, {"epsilon", static_cast<float>(op.real("epsilon", 1e-5))}});
  y = reshape(y, x.shape());
  if (scale && !takes_scale) y = y * *scale;
  if (bias && !takes_bias) y = y + *bias;
  op.output(0, y);
}

void lower_batch_normalization(Lowering& op) {
  const Value x = op.input(0);
  op.ignore({"momentum"});
  require(!op.flag("training_mode"), "it is in training mode");
  require(op.flag("spatial", true), "it has spatial=0, which gives each position its own statistics");
  std::vector<double> factor = op.constant_input(1, "scale").numbers(), offset = op.constant_input(2, "bias").numbers();
  const std::vector<double> mean = op.constant_input(3, "mean").numbers(),
                            variance = op.constant_input(4, "variance").numbers();
  const double epsilon = op.real("epsilon", 1e-5);
  for (size_t channel = 0; channel < factor.size(); ++channel) {
    factor[channel] /= std::sqrt(variance.at(channel) + epsilon);
    offset.at(channel) -= mean.at(channel) * factor[channel];
  }
  TensorType per_channel{x.type(), Shape(std::max<int64_t>(x.rank() - 1, 1), 1)};
  per_channel.shape[0] = std::ssize(factor);
  op.output(0, x * op.constant(Constant::of(per_channel, factor)) + op.constant(Constant::of(per_channel, offset)));
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", lower_batch_normalization, "Not in training mode. Its statistics must be constant."},
      {"LayerNormalization", lower_layer_normalization, "Without the mean and deviation outputs."},
  };
}

}  // namespace hexglass
