// before: [1, 32, 4, 8] -> PoolAvg2d(2 by 3)
// after:  Transpose -> [1, 4, 32, 8] -> PoolAvg2d(3 by 2) -> Transpose
//
// Some kernels of pools and convolutions are wrong at particular sizes, so the work is turned or cut to other sizes.
#include <algorithm>

#include "passes/guards/rules.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// HTP cuts an average into pieces of 8, and misplaces a last piece of one if the other axis has strides too. So it does
// any piece of a kernel that moves in single steps, beside long steps along the other axis.
std::vector<Value> pool_axes_apart(Builder& builder, const Op& op) {
  if (op.type != OpType::PoolAvg2d) return {};
  const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
  const Shape kernel = op.integers("filter_size"), strides = op.integers("stride");
  const size_t fine = strides[0] <= strides[1] ? 0 : 1, coarse = 1 - fine;
  const auto is_affected = [&](size_t axis) {
    const int64_t other_stride = strides[1 - axis];
    return kernel[axis] > 8 && (kernel[axis] % 8 == 1 ? other_stride > 1 : strides[axis] == 1 && other_stride >= 4);
  };
  if (!is_float(x.type()) || !(is_affected(0) || is_affected(1)) || !builder.guard("pool_uneven_strides")) return {};
  const Shape pads = op.integers("pad_amount");
  const auto along = [&](size_t axis, Value image) {
    Shape size = {1, 1}, steps = {1, 1}, before = {0, 0}, after = {0, 0}, shape = image.shape();
    size[axis] = kernel[axis];
    steps[axis] = strides[axis];
    before[axis] = pads[2 * axis];
    after[axis] = pads[2 * axis + 1];
    shape[axis + 1] = y.shape()[axis + 1];
    Params params = op.params;
    params["filter_size"] = unsigned_list(size);
    params["stride"] = unsigned_list(steps);
    params["pad_amount"] = unsigned_pairs(before, after);
    return builder.emit(op.type, {image}, y.tensor().with_shape(shape), params);
  };
  return {along(fine, along(coarse, x))};
}

// An average over a tall, narrow image of few channels, where the window moves by single steps.
std::vector<Value> turn_narrow_pool(Builder& builder, const Op& op) {
  constexpr int64_t kTileWidth = 8;
  if (op.type != OpType::PoolAvg2d || std::ranges::min(op.integers("stride")) > 1) return {};
  const Value y = builder.value(op.outputs[0]);
  if (y.dim(1) <= kTileWidth || y.dim(2) > kTileWidth || y.dim(3) > kVectorLength || !builder.guard("narrow_pool"))
    return {};
  const Axes turn = {0, 2, 1, 3};
  const Shape pads = op.integers("pad_amount");
  Params params = op.params;
  for (const char* name : {"filter_size", "stride"}) params[name] = unsigned_list(permuted(op.integers(name), {1, 0}));
  params["pad_amount"] = unsigned_pairs({pads[2], pads[0]}, {pads[3], pads[1]});
  const Value turned = transpose(builder.value(op.inputs[0]), turn);
  return {transpose(builder.emit(op.type, {turned}, y.tensor().with_shape(permuted(y.shape(), turn)), params), turn)};
}

// A part of the last axis. A constant stays one, and keeps the scales of those channels.
Value channels_between(Value x, int64_t begin, int64_t end) {
  if (!x.constant()) return slice(x, x.rank() - 1, begin, end);
  const std::vector<double> all = x.constant()->numbers();
  std::vector<double> numbers;
  for (auto row = all.begin(); row != all.end(); row += x.dim(-1))
    numbers.insert(numbers.end(), row + begin, row + end);
  std::optional<Encoding> encoding = x.encoding();
  if (encoding && encoding->axis >= 0) {
    encoding->scales = {x.encoding()->scales.begin() + begin, x.encoding()->scales.begin() + end};
    encoding->zero_points = {x.encoding()->zero_points.begin() + begin, x.encoding()->zero_points.begin() + end};
  }
  Shape shape = x.shape();
  shape.back() = end - begin;
  return x.builder().constant(Constant::of({x.type(), shape}, numbers), encoding);
}

// The compiler cuts a depthwise convolution into tiles of 256 channels, and gets a last tile of one or two wrong.
std::vector<Value> cut_depthwise_earlier(Builder& builder, const Op& op) {
  constexpr int64_t kTile = 256;
  if (op.type != OpType::DepthWiseConv2d) return {};
  const Value y = builder.value(op.outputs[0]);
  const int64_t channels = y.dim(3), rest = channels % kTile;
  if (!is_float(y.type()) || channels < kTile || rest == 0 || rest > 2 || !builder.guard("depthwise_last_channels"))
    return {};
  const auto part = [&](int64_t begin, int64_t end) {
    std::vector<Value> inputs = builder.inputs_of(op);
    for (Value& x : inputs) x = channels_between(x, begin, end);
    return builder.emit(op.type, inputs, {y.type(), {y.dim(0), y.dim(1), y.dim(2), end - begin}}, op.params);
  };
  const int64_t cut = channels - rest - kVectorLength;
  return {concat({part(0, cut), part(cut, channels)}, 3)};
}

// A large kernel in strides of 2 crashes on an image that is not much larger. Single steps do not.
std::vector<Value> stride_depthwise_afterwards(Builder& builder, const Op& op) {
  if (op.type != OpType::DepthWiseConv2d || op.integers("stride") != Shape{2, 2}) return {};
  const std::vector<Value> inputs = builder.inputs_of(op);
  const Value x = inputs[0], y = builder.value(op.outputs[0]);
  const int64_t side = std::min(inputs[1].dim(0), inputs[1].dim(1));
  if (side < 9 || std::min(x.dim(1), x.dim(2)) > side + 3 || element_size(x.type()) == 1 ||
      !builder.guard("depthwise_small_image"))
    return {};
  const Shape pads = op.integers("pad_amount");
  Shape shape = y.shape();
  for (const int64_t axis : {0, 1})
    shape[axis + 1] = x.dim(axis + 1) + pads[2 * axis] + pads[2 * axis + 1] - inputs[1].dim(axis) + 1;
  Params params = op.params;
  params["stride"] = unsigned_list({1, 1});
  const Value all = builder.emit(op.type, inputs, y.tensor().with_shape(shape), params);
  return {slice(slice(all, 1, 0, shape[1], 2), 2, 0, shape[2], 2)};
}

// The same convolution, with columns of zeros behind its kernel.
Value with_kernel_width(Builder& builder, const Op& op, int64_t width) {
  std::vector<Value> inputs = builder.inputs_of(op);
  const Value kernel = inputs[1];
  const int64_t added = width - kernel.dim(1), column = kernel.dim(2) * kernel.dim(3);
  const Shape shape = {kernel.dim(0), width, kernel.dim(2), kernel.dim(3)};
  const double zero = kernel.encoding() ? kernel.encoding()->zero_points[0] : 0;
  if (kernel.constant()) {
    std::vector<double> numbers = kernel.constant()->numbers();
    for (int64_t row = kernel.dim(0); row > 0; --row)
      numbers.insert(numbers.begin() + row * kernel.dim(1) * column, added * column, zero);
    inputs[1] = builder.constant(Constant::of({kernel.type(), shape}, numbers), kernel.encoding());
  } else {
    const Constant zeros = Constant::filled({kernel.type(), {shape[0], added, shape[2], shape[3]}}, zero);
    inputs[1] = builder.emit(OpType::Concat, {kernel, builder.constant(zeros, kernel.encoding())},
                             kernel.tensor().with_shape(shape), {{"axis", unsigned_param(1)}});
  }
  const Shape pads = op.integers("pad_amount");
  Params params = op.params;
  params["pad_amount"] = unsigned_pairs({pads[0], pads[2]}, {pads[1], pads[3] + added});
  return builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), params);
}

std::vector<Value> widen_depthwise_9_by_9(Builder& builder, const Op& op) {
  if (op.type != OpType::DepthWiseConv2d) return {};
  const Value x = builder.value(op.inputs[0]), kernel = builder.value(op.inputs[1]);
  if (kernel.dim(0) != 9 || kernel.dim(1) != 9 || kernel.dim(3) < 32 || op.integers("stride") != Shape{2, 2} ||
      element_size(x.type()) == 1 || !builder.guard("depthwise_9_by_9"))
    return {};
  return {with_kernel_width(builder, op, 10)};
}

// A 16-bit convolution with a stride of 2 is wrong for kernels of 9 to 16 columns, and right for 17.
std::vector<Value> widen_strided_16_bit_kernel(Builder& builder, const Op& op) {
  if (op.type != OpType::Conv2d || builder.value(op.inputs[0]).type() != ElementType::uint16) return {};
  const int64_t width = builder.value(op.inputs[1]).dim(1);
  if (width < 9 || width > 16 || op.integers("stride")[1] != 2 || op.integers("dilation")[1] != 1 ||
      !builder.guard("strided_16_bit_kernel"))
    return {};
  return {with_kernel_width(builder, op, 17)};
}

// With strides of 2, a transposed convolution is four plain ones of half the size. If those are squares of 3 or 5 over
// two or four single channels, they are wrong.
std::vector<Value> widen_transposed_depthwise(Builder& builder, const Op& op) {
  if (op.type != OpType::TransposeConv2d || op.integers("stride") != Shape{2, 2}) return {};
  const Value kernel = builder.value(op.inputs[1]);
  const int64_t channels = kernel.dim(2), half = (kernel.dim(1) + 1) / 2;
  if (std::get<uint32_t>(op.params.at("group")) != channels || kernel.dim(3) > 1 || (channels != 2 && channels != 4) ||
      half < 3 || half % 2 == 0 || (kernel.dim(0) + 1) / 2 != half || !builder.guard("transposed_depthwise"))
    return {};
  return {with_kernel_width(builder, op, 2 * half + 1)};
}

// Before an Add, the compiler folds a single row of results into 8, and then applies the stride to those.
std::vector<Value> drop_stride_of_single_row(Builder& builder, const Op& op) {
  if (op.type != OpType::Conv2d) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Value y = builder.value(op.outputs[0]);
  const Shape strides = op.integers("stride"), pads = op.integers("pad_amount");
  if (y.dim(1) > 1 || inputs[1].dim(0) > 1 || strides[0] == 1 || pads[0] + pads[1] > 0 ||
      !builder.guard("stride_of_single_row"))
    return {};
  inputs[0] = slice(inputs[0], 1, 0, 1);
  Params params = op.params;
  params["stride"] = unsigned_list({1, strides[1]});
  return {builder.emit(op.type, inputs, y.tensor(), params)};
}

}  // namespace

void reshape_windows(Program& program, PassContext& context) {
  for (const auto rule :
       {pool_axes_apart, turn_narrow_pool, cut_depthwise_earlier, stride_depthwise_afterwards, widen_depthwise_9_by_9,
        widen_strided_16_bit_kernel, widen_transposed_depthwise, drop_stride_of_single_row})
    apply_guard(program, context, rule);
}

}  // namespace hexglass
