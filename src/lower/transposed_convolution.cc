// Operators that spread each input element over a window of the output.
#include <algorithm>

#include "lower/registry.h"
#include "lower/window.h"

namespace hexglass {
namespace {

// Here the window slides over the output, and its pads are cut off the result. This is the size before that.
int64_t uncropped_size(const Window& window, size_t axis) {
  return (window.input[axis] - 1) * window.strides[axis] + window.reach(axis);
}

// Weights of [taps, 1, kernel...] that put channel i at the kernel's element i.
Value placing_weights(Value like, Shape kernel) {
  constexpr int64_t kMostTaps = 1024;
  const int64_t taps = element_count(kernel);
  require(taps <= kMostTaps, "its blocks have {} elements, and the limit is {}", taps, kMostTaps);
  std::vector<double> identity(taps * taps);
  for (int64_t tap = 0; tap < taps; ++tap) identity[tap * taps + tap] = 1;
  kernel.insert(kernel.begin(), {taps, 1});
  return like.builder().constant(Constant::of({like.type(), kernel}, identity));
}

// `weights` are [C, M / groups, kernel...]. The window's output and leading pads say which part is wanted.
Value spread(Value x, Value weights, const std::optional<Value>& bias, Window window, int64_t groups) {
  if (window.rank() == 3) {
    // Each plane gives one plane for every tap in depth, and those are then added up in their places.
    const int64_t batch = x.dim(0), depth = x.dim(2), taps = window.kernel[0], filters = weights.dim(1) * groups;
    const int64_t area = window.output[1] * window.output[2];
    const Value planes =
        spread(reshape(move_axis(x, 2, 1), {batch * depth, x.dim(1), x.dim(3), x.dim(4)}),
               reshape(weights, {weights.dim(0), weights.dim(1) * taps, weights.dim(3), weights.dim(4)}), std::nullopt,
               window.part(1, 3), groups);
    const Value stacks = reshape(move_axis(reshape(planes, {batch, depth, filters * taps, area}), 1, 2),
                                 {batch * filters, taps, depth, area});
    const Window downwards = window.part(0, 1).followed_by(plain_window({area}, {area}, {1}));
    const Value y = reshape(spread(stacks, placing_weights(x, {taps, 1}), std::nullopt, downwards, 1),
                            {batch, filters, window.output[0], window.output[1], window.output[2]});
    return bias ? y + reshape(*bias, {filters, 1, 1, 1}) : y;
  }
  const Window wanted = window = with_height(window);
  const int64_t rank = std::ssize(window.kernel);
  Shape shape = window.kernel;
  shape.insert(shape.begin(), {weights.dim(0), weights.dim(1)});
  Axes order = axis_range(2, rank + 2);
  order.insert(order.end(), {0, 1});
  const Value kernel = dilated_kernel(transpose(reshape(weights, shape), order), window);

  Value image = to_image(x);
  for (int64_t axis = 0; axis < rank; ++axis) {
    // HTP's own output_padding leaves its part of the result unwritten, or crashes. A longer input has that effect.
    const int64_t end = wanted.pads_before[axis] + wanted.output[axis], stride = window.strides[axis];
    const int64_t more = (std::max<int64_t>(end - uncropped_size(window, axis), 0) + stride - 1) / stride;
    image = pad(image, axis + 1, 0, more, 0);
    window.input[axis] += more;
    window.pads_before[axis] = std::min(wanted.pads_before[axis], window.kernel[axis] - 1);
    window.pads_after[axis] = std::min(uncropped_size(window, axis) - end, window.kernel[axis] - 1);
    window.output[axis] = uncropped_size(window, axis) - window.pads_before[axis] - window.pads_after[axis];
  }

  std::vector<Value> inputs = {image, kernel};
  if (bias) inputs.push_back(*bias);
  Params params = {{"stride", unsigned_list(window.strides)},
                   {"pad_amount", unsigned_pairs(window.pads_before, window.pads_after)},
                   {"output_padding", unsigned_list(Shape(rank, 0))},
                   {"group", unsigned_param(groups)}};
  Value y =
      x.builder().emit(OpType::TransposeConv2d, inputs, image_result(image, window, weights.dim(1) * groups), params);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t begin = wanted.pads_before[axis] - window.pads_before[axis];
    y = slice(y, axis + 1, begin, begin + wanted.output[axis]);
  }
  return from_image(y, x.rank());
}

void lower_conv_transpose(Lowering& op) {
  const Value x = op.input(0), weights = op.input(1);
  op.ignore({"kernel_shape"});
  Window window = read_steps_and_pads(op, spatial(x.shape()), spatial(op.output_shape()), spatial(weights.shape()));
  require(weights.dim(0) == x.dim(1), "its weights {} do not suit its input {}", weights.shape(), x.shape());
  const Shape extra = op.integers("output_padding", Shape(window.rank(), 0));
  const std::string auto_pad = op.text("auto_pad", "NOTSET");
  const bool has_size = !op.integers("output_shape").empty();
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t full = uncropped_size(window, axis) + extra.at(axis);
    int64_t cut = window.pads_before[axis] + window.pads_after[axis];
    if (has_size || auto_pad.starts_with("SAME")) {
      cut = std::max<int64_t>(full - (has_size ? window.output[axis] : window.input[axis] * window.strides[axis]), 0);
      window.pads_before[axis] = auto_pad == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
    }
    require(has_size || full - cut == window.output[axis],
            "the model declares an output of {}, but its attributes give a size of {}", op.output_shape(), full - cut);
  }
  op.output(0, spread(x, weights, op.optional_input(2), window, op.integer("group", 1)));
}

// Each channel is an image of its own, and each element of a block is a channel that lands on its place in the block.
void lower_col2im(Lowering& op) {
  const Value columns = op.input(0);
  const Shape image = op.constant_input(1, "image shape").integers();
  Window window = read_steps_and_pads(op, image, image, op.constant_input(2, "block shape").integers());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t padded = image[axis] + window.pads_before[axis] + window.pads_after[axis];
    require(padded >= window.reach(axis), "its blocks are larger than its image");
    window.input[axis] = (padded - window.reach(axis)) / window.strides[axis] + 1;
  }
  require(is_float(columns.type()), "it adds up integers, and HTP's convolutions take only floats");
  const Value places = placing_weights(columns, window.kernel);
  Shape blocks = window.input;
  blocks.insert(blocks.begin(), {columns.dim(0) * columns.dim(1) / places.dim(0), places.dim(0)});
  op.output(0, reshape(spread(reshape(columns, blocks), places, std::nullopt, window, 1), op.output_shape()));
}

}  // namespace

Operators transposed_convolution_operators() {
  return {
      {"Col2Im", lower_col2im, "Floats; constant shapes; 1 to 3 spatial axes; blocks of up to 1,024 elements."},
      {"ConvTranspose", lower_conv_transpose, "1 to 3 spatial axes; a dilated kernel covers up to 4,096 elements."},
  };
}

}  // namespace hexglass
