#include "lower/convolution.h"

#include <utility>

#include "lower/registry.h"
#include "lower/window.h"

namespace hexglass {
namespace {

// [M, C / group, kernel...] to [kernel..., C / group, M].
Value kernel_first(Value weights, const Window& window) {
  Shape shape = window.kernel;
  shape.insert(shape.begin(), {weights.dim(0), weights.dim(1)});
  Axes order = axis_range(2, std::ssize(shape));
  order.insert(order.end(), {1, 0});
  return transpose(reshape(weights, shape), order);
}

// With so much padding that a window lies wholly in it, HTP gives wrong values or crashes.
bool pads_past_kernel(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (std::max(window.pads_before[axis], window.pads_after[axis]) >= window.reach(axis)) return true;
  }
  return false;
}

// HTP cuts so long a depthwise kernel into pieces, and adds the bias with each. An Add that follows becomes a bias too.
bool repeats_bias(const Window& window) {
  constexpr int64_t kLongestPiece = 8;
  return std::ranges::max(window.kernel) > kLongestPiece && std::ranges::count(window.dilations, 2) > 0;
}

// Drops the elements along one axis that no window reads, and shortens the stride to match.
Value without_gaps(Value image, Window& window, int64_t axis) {
  image = pad_explicitly(image, window, 0);
  const int64_t reach = window.reach(axis), count = window.output[axis];
  const int64_t stride = std::exchange(window.strides[axis], reach);
  Shape kept(count * reach);
  for (int64_t i = 0; i < count * reach; ++i) kept[i] = i / reach * stride + i % reach;
  window.input[axis] = count * reach;
  return gather(image, axis + 1, kept);
}

// A single window over a line, as one pixel with all its elements for channels.
void flatten_window(Value& image, Value& kernel, Window& window) {
  image = pad_explicitly(image, window, 0);
  for (const int64_t axis : {0, 1}) image = slice(image, axis + 1, 0, window.reach(axis), window.dilations[axis]);
  const int64_t depth = image.size() / image.dim(0);
  image = reshape(image, {image.dim(0), 1, 1, depth});
  kernel = reshape(kernel, {1, 1, depth, kernel.dim(3)});
  window = plain_window({1, 1}, {1, 1}, {1, 1});
}

Value convolve_over(Window window, Value x, Value weights, const std::optional<Value>& bias, int64_t groups) {
  const int64_t filters = weights.dim(0);
  std::vector<Value> inputs = {to_image(x), kernel_first(weights, window)};
  if (window.rank() == 3) inputs[1] = dilated_kernel(inputs[1], window);
  if (weights.dim(1) == 1 && filters == groups && repeats_bias(window) && x.builder().guard("long_dilated_depthwise"))
    inputs[1] = dilated_kernel(inputs[1], window);
  // HTP is wrong, or crashes, if that line is as long as there are filters.
  if (groups == 1 && window.output == Shape{1, 1} && std::ranges::min(window.input) == 1 &&
      x.builder().guard("conv_one_window"))
    flatten_window(inputs[0], inputs[1], window);
  if (pads_past_kernel(window) && x.builder().guard("conv_pad_past_kernel"))
    inputs[0] = pad_explicitly(inputs[0], window, 0);
  // HTP's depthwise kernel can be wrong with a stride that skips elements.
  for (int64_t axis = 0; axis < std::ssize(window.kernel); ++axis) {
    if (weights.dim(1) == 1 && (groups > 1 || filters == 1) && window.strides[axis] > window.reach(axis) &&
        x.builder().guard("depthwise_stride_gaps"))
      inputs[0] = without_gaps(inputs[0], window, axis);
  }
  if (bias) inputs.push_back(*bias);
  Params params = {{"stride", unsigned_list(window.strides)},
                   {"dilation", unsigned_list(window.dilations)},
                   {"pad_amount", unsigned_pairs(window.pads_before, window.pads_after)}};
  // DepthWiseConv2d is wrong for one channel, and refuses dilation together with strides.
  const bool is_depthwise = window.rank() == 2 && groups > 1 && groups == x.dim(1) && groups == filters &&
                            (element_count(window.strides) == 1 || element_count(window.dilations) == 1);
  if (!is_depthwise) params["group"] = unsigned_param(groups);
  const OpType op_type = is_depthwise ? OpType::DepthWiseConv2d : window.rank() == 2 ? OpType::Conv2d : OpType::Conv3d;
  return from_image(x.builder().emit(op_type, inputs, image_result(inputs[0], window, filters), params), x.rank());
}

void lower_conv(Lowering& op) { op.output(0, convolve(op, op.input(0), op.input(1), op.optional_input(2))); }

void lower_causal_conv(Lowering& op) {
  const Value x = op.input(0), weights = op.input(1);
  const int64_t dilation = op.integer("dilation", 1), length = x.dim(2);
  require(dilation > 0 && dilation <= INT32_MAX, "its dilation is {}", dilation);
  const int64_t history = (weights.dim(2) - 1) * dilation;
  const Value joined = op.has_input(3) ? concat({op.input(3), x}, 2) : pad(x, 2, history, 0, 0);
  Window window = plain_window({history + length}, {length}, {weights.dim(2)});
  window.dilations = {dilation};
  const Value y = convolve_over(with_height(window), joined, weights, op.optional_input(2), x.dim(1));
  op.output(0, op.text("activation", "none") == "none" ? y : y * elementwise(OpType::Sigmoid, {y}));
  if (history > 0) op.output(1, slice(joined, 2, length, length + history));
  if (history == 0) op.output(1, op.constant(Constant::filled({x.type(), {x.dim(0), x.dim(1), 0}}, 0)));
}

}  // namespace

Value convolve(Lowering& op, Value x, Value weights, const std::optional<Value>& bias,
               const std::optional<Shape>& result) {
  require(weights.rank() == x.rank() && x.rank() > 2, "its weights {} do not suit its input {}", weights.shape(),
          x.shape());
  op.ignore({"kernel_shape"});
  const Shape kernel = spatial(weights.shape()), shape = result.value_or(op.output_shape());
  x = without_skipped_start(op, x, kernel, shape);
  return convolve_over(read_window(op, x, kernel, shape), x, weights, bias, op.integer("group", 1));
}

Operators convolution_operators() {
  return {{"CausalConvWithState", lower_causal_conv}, {"Conv", lower_conv, "1 to 3 spatial axes."}};
}

}  // namespace hexglass
