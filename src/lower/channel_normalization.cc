// Norms of images and sequences, whose parameters go by channel.
#include <algorithm>
#include <cmath>

#include "lower/activation.h"
#include "lower/normalization.h"
#include "lower/reduction.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// A vector as a value that broadcasts along the channels of `x`.
Value along_channels(Value vector, Value x) {
  Shape shape(std::max<int64_t>(x.rank() - 1, 1), 1);
  shape[0] = vector.size();
  return reshape(convert(vector, x.type()), shape);
}

// Applies `on_image` to `x` as [N, H, W, C].
Value as_channels_last_image(Value x, const std::function<Value(Value)>& on_image) {
  const Value moved = channels_last(x);
  const int64_t width = x.rank() > 2 ? x.dim(-1) : 1;
  const Value image = reshape(moved, {x.dim(0), element_count(x.shape(), 2, x.rank()) / width, width, x.dim(1)});
  return channels_first(reshape(on_image(image), moved.shape()));
}

// HTP's InstanceNorm or GroupNorm, with one scale and bias for each channel.
Value norm_of_image(OpType op_type, Value x, Value scale, Value bias, const Params& params) {
  require(x.size() > 0, "its input is the empty tensor {}, and HTP has no empty tensors", format_as(x.tensor()));
  const bool is_constant = scale.constant() && bias.constant();
  const Value normal = as_channels_last_image(x, [&](Value image) {
    const auto parameter = [&](Value given, double neutral) {
      const TensorType vector{x.type(), {x.dim(1)}};
      return is_constant ? reshape(convert(given, x.type()), vector.shape)
                         : x.builder().constant(Constant::filled(vector, neutral));
    };
    return x.builder().emit(op_type, {image, parameter(scale, 1), parameter(bias, 0)}, image.tensor(), params);
  });
  return is_constant ? normal : normal * along_channels(scale, x) + along_channels(bias, x);
}

void lower_instance_normalization(Lowering& op) {
  const auto epsilon = static_cast<float>(op.real("epsilon", 1e-5));
  op.output(0, norm_of_image(OpType::InstanceNorm, op.input(0), op.input(1), op.input(2),
                             {{"epsilon", epsilon}, {"mode", 0U}, {"normalize_variance", true}, {"region", 0U}}));
}

Value group_norm(Value x, int64_t groups, Value scale, Value bias, double epsilon) {
  require(groups > 0 && x.dim(1) % groups == 0, "its {} channels do not make {} groups", x.dim(1), groups);
  return norm_of_image(OpType::GroupNorm, x, scale, bias,
                       {{"epsilon", static_cast<float>(epsilon)}, {"group", unsigned_param(groups)}});
}

void lower_group_normalization(Lowering& op) {
  const Value x = op.input(0);
  op.ignore({"stash_type"});
  const int64_t groups = op.integer("num_groups", 1);
  // Before opset 21 there is one scale and bias for each group.
  const auto per_channel = [&](Value given) {
    if (op.opset() >= 21 || groups <= 0) return given;
    return reshape(expand(reshape(given, {groups, 1}), {groups, x.dim(1) / groups}), {x.dim(1)});
  };
  op.output(0, group_norm(x, groups, per_channel(op.input(1)), per_channel(op.input(2)), op.real("epsilon", 1e-5)));
}

// As in Stable Diffusion. The form with a skip connection adds that and a bias first.
void lower_contrib_group_norm(Lowering& op) {
  const bool is_channels_last = op.flag("channels_last", true);
  const auto as_onnx = [&](Value image) { return is_channels_last ? channels_first(image) : image; };
  const auto as_given = [&](Value image) { return is_channels_last ? channels_last(image) : image; };
  Value x = as_onnx(op.input(0));
  if (const std::optional<Value> skip = op.optional_input(3)) {
    x = x + (skip->rank() == 2 ? reshape(*skip, {skip->dim(0), skip->dim(1), 1, 1}) : as_onnx(*skip));
  }
  if (op.has_input(4)) x = x + along_channels(op.input(4), x);
  const Value y = group_norm(x, op.integer("groups", 1), op.input(1), op.input(2), op.real("epsilon", 1e-5));
  op.output(0, as_given(op.flag("activation") ? y * sigmoid(y) : y));
  if (op.wants_output(1)) op.output(1, as_given(x));
}

void lower_lrn(Lowering& op) {
  const int64_t size = op.integer("size", 1);
  require(size > 0 && size % 2 == 1 && fits_int32(size), "its size is {}, and HTP takes only odd ones", size);
  const Params params = {{"radius", static_cast<int32_t>(size / 2)},
                         {"alpha", static_cast<float>(op.real("alpha", 1e-4) / static_cast<double>(size))},
                         {"beta", static_cast<float>(op.real("beta", 0.75))},
                         {"bias", static_cast<float>(op.real("bias", 1))},
                         {"region", 0U}};
  op.output(0, as_channels_last_image(
                   op.input(0), [&](Value image) { return op.emit(OpType::Lrn, {image}, image.tensor(), params); }));
}

// Folds all four parameters. Where the mean dwarfs the deviation it goes first, or the sum would cancel.
Value with_constant_statistics(Lowering& op, const Shape& shape, double epsilon) {
  constexpr double kLargeShift = 8;
  const Value x = op.input(0);
  const auto numbers = [&](size_t index) { return op.constant_input(index, "statistics").numbers(); };
  std::vector<double> factor = numbers(1), offset = numbers(2), first = numbers(3);
  const std::vector<double> mean = numbers(3), variance = numbers(4);
  require(offset.size() == factor.size() && mean.size() == factor.size() && variance.size() == factor.size(),
          "it has {} scales, {} biases, {} means and {} variances", factor.size(), offset.size(), mean.size(),
          variance.size());
  bool cancels = false;
  for (size_t i = 0; i < factor.size(); ++i) {
    const double deviation = std::sqrt(variance.at(i) + epsilon);
    const bool is_far = std::abs(mean.at(i)) > kLargeShift * deviation && !op.is_quantized();
    factor[i] /= deviation;
    first[i] = is_far ? static_cast<double>(static_cast<Half>(std::clamp(mean[i], -kLargestHalf, kLargestHalf))) : 0;
    offset.at(i) -= (mean[i] - first[i]) * factor[i];
    cancels = cancels || is_far;
  }
  const auto constant = [&](const std::vector<double>& values) {
    return reshape(op.constant(Constant::of({x.type(), {std::ssize(values)}}, values)), shape);
  };
  return (cancels ? x - constant(first) : x) * constant(factor) + constant(offset);
}

void lower_batch_normalization(Lowering& op) {
  const Value x = op.input(0);
  const double epsilon = op.real("epsilon", 1e-5), momentum = op.real("momentum", 0.9);
  // With spatial=0, each position has statistics of its own.
  const Shape shape = op.flag("spatial", true) ? along_channels(op.input(1), x).shape() : op.input(1).shape();
  const auto parameter = [&](size_t index) { return reshape(convert(op.input(index), x.type()), shape); };
  require(op.opset() >= 14 || !op.has_output(1), "it is in the training mode of opsets before 14");
  if (!op.flag("training_mode")) {
    if (std::ranges::all_of(Axes{1, 2, 3, 4}, [&](size_t index) { return op.is_constant_input(index); })) {
      return op.output(0, with_constant_statistics(op, shape, epsilon));
    }
    const Value factor = parameter(1) * elementwise(OpType::ElementWiseRsqrt, {parameter(4) + epsilon});
    return op.output(0, (x - parameter(3)) * factor + parameter(2));
  }
  Axes axes = axis_range(0, x.rank());
  std::erase(axes, 1);
  op.output(0, layer_norm(x, axes, epsilon) * parameter(1) + parameter(2));
  const auto update = [&](size_t output, size_t input, Value share) {
    if (!op.wants_output(output)) return;
    op.output(output,
              convert(reshape(parameter(input) * momentum + share, op.output_shape(output)), op.output_type(output)));
  };
  const Value mean = reduce(OpType::ReduceMean, x, axes), deviation = root_mean_square(x - mean, axes, 0);
  update(1, 3, mean * (1 - momentum));
  update(2, 4, deviation * (1 - momentum) * deviation);
}

}  // namespace

Operators channel_normalization_operators() {
  return {
      {"BatchNormalization", lower_batch_normalization, "Training mode from opset 14."},
      {"GroupNormalization", lower_group_normalization},
      {"InstanceNormalization", lower_instance_normalization},
      {"LRN", lower_lrn, "The size must be odd."},
      {"com.microsoft.GroupNorm", lower_contrib_group_norm},
      {"com.microsoft.SkipGroupNorm", lower_contrib_group_norm},
  };
}

}  // namespace hexglass
