// What convolutions and pools share: a window that slides over the spatial axes.
#pragma once

#include "lower/lowering.h"

namespace hexglass {

// One entry for each spatial axis. HTP has no 1-D ops, so a 1-D window is held as a 2-D one of height 1.
struct Window {
  Shape input, output, kernel, strides, dilations, pads_before, pads_after;

  // The axes from `begin` up to `end`.
  Window part(int64_t begin, int64_t end) const;
  Window followed_by(const Window& other) const;

  size_t rank() const { return kernel.size(); }
  // How many input elements the window covers along an axis, gaps included.
  int64_t reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  // How far the last window reaches beyond the padded input; negative if it stops short of the end.
  int64_t overhang(size_t axis) const {
    return (output[axis] - 1) * strides[axis] + reach(axis) - pads_before[axis] - input[axis] - pads_after[axis];
  }
};

// The axes of [N, C, spatial...] after the first two.
Shape spatial(const Shape& shape);
bool all_equal(const Shape& numbers, int64_t wanted);

// A window without strides, dilations or pads.
Window plain_window(const Shape& input, const Shape& output, const Shape& kernel);
// Reads strides, dilations and pads, and leaves a 1-D window as it is.
Window read_steps_and_pads(Lowering& op, const Shape& input, const Shape& output, const Shape& kernel);
// Adds the height of 1 to a 1-D window.
Window with_height(const Window& window);
// The window of a convolution or pool over `x`, with auto_pad.
Window read_window(Lowering& op, Value x, const Shape& kernel);
// The same for a node whose result, in ONNX's layout, has the shape `result`.
Window read_window(Lowering& op, Value x, const Shape& kernel, const Shape& result);

// Where a stride leaves elements over, auto_pad's padding is negative, and the CPU provider's convolutions start later.
// Cuts that start off `x`, before its window is read.
Value without_skipped_start(Lowering& op, Value x, const Shape& kernel, const Shape& result);

// [N, C, spatial...] to the [N, spatial..., C] that HTP wants, with height 1 added to 1-D; and back.
Value to_image(Value x);
Value from_image(Value image, int64_t onnx_rank);

// Adds the window's padding to the image, and takes it out of the window.
Value pad_explicitly(Value image, Window& window, double fill);

// Puts zeros between the elements of [kernel..., channels, filters], for those of HTP's convolutions that do not
// dilate.
Value dilated_kernel(Value kernel, Window& window);

// The type of a window op's result over `image`.
TensorType image_result(Value image, const Window& window, int64_t channels);

}  // namespace hexglass
