#include "lower/window.h"

#include <algorithm>
#include <array>
#include <utility>

namespace hexglass {
namespace {

constexpr std::array kLists = {&Window::input,     &Window::output,      &Window::kernel,    &Window::strides,
                               &Window::dilations, &Window::pads_before, &Window::pads_after};

}  // namespace

Window Window::part(int64_t begin, int64_t end) const {
  Window result;
  for (const auto list : kLists) (result.*list).assign((this->*list).begin() + begin, (this->*list).begin() + end);
  return result;
}

Window Window::followed_by(const Window& other) const {
  Window result = *this;
  for (const auto list : kLists) std::ranges::copy(other.*list, std::back_inserter(result.*list));
  return result;
}

Shape spatial(const Shape& shape) {
  require(shape.size() > 2, "it works on the shape {}, which has no spatial axes", shape);
  return {shape.begin() + 2, shape.end()};
}

bool all_equal(const Shape& numbers, int64_t wanted) {
  return std::ranges::count(numbers, wanted) == std::ssize(numbers);
}

Window plain_window(const Shape& input, const Shape& output, const Shape& kernel) {
  const Shape ones(input.size(), 1), zeros(input.size(), 0);
  return {input, output, kernel, ones, ones, zeros, zeros};
}

Window read_steps_and_pads(Lowering& op, const Shape& input, const Shape& output, const Shape& kernel) {
  const int64_t rank = std::ssize(input);
  require(rank >= 1 && rank <= 3, "it has {} spatial axes, and HTP takes 1 to 3", rank);
  Window window = plain_window(input, output, kernel);
  window.strides = op.integers("strides", window.strides);
  window.dilations = op.integers("dilations", window.dilations);
  const Shape pads = op.integers("pads", Shape(2 * rank, 0));
  require(std::ssize(pads) == 2 * rank, "its pads do not match its {} spatial axes", rank);
  require(std::ranges::min(pads) >= 0, "it has negative pads");
  for (const Shape& list : {output, kernel, window.strides, window.dilations}) {
    require(std::ssize(list) == rank && std::ranges::min(list) > 0,
            "its output, kernel, strides and dilations must be {} positive numbers each, and one is {}", rank, list);
  }
  window.pads_before = {pads.begin(), pads.begin() + rank};
  window.pads_after = {pads.begin() + rank, pads.end()};
  return window;
}

Window with_height(const Window& window) {
  return window.rank() > 1 ? window : plain_window({1}, {1}, {1}).followed_by(window);
}

Window read_window(Lowering& op, Value x, const Shape& kernel) { return read_window(op, x, kernel, op.output_shape()); }

Window read_window(Lowering& op, Value x, const Shape& kernel, const Shape& result) {
  Window window = read_steps_and_pads(op, spatial(x.shape()), spatial(result), kernel);
  const std::string auto_pad = op.text("auto_pad", "NOTSET");
  const bool is_same = auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER";
  if (is_same || auto_pad == "VALID") window.pads_before = window.pads_after = Shape(window.rank(), 0);
  for (size_t axis = 0; is_same && axis < window.rank(); ++axis) {
    const int64_t total = std::max<int64_t>(window.overhang(axis), 0);
    window.pads_before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return with_height(window);
}

Value without_skipped_start(Lowering& op, Value x, const Shape& kernel, const Shape& result) {
  const std::string auto_pad = op.text("auto_pad", "NOTSET");
  if (!auto_pad.starts_with("SAME")) return x;
  const Window window = read_steps_and_pads(op, spatial(x.shape()), spatial(result), kernel);
  for (int64_t axis = 0; axis < std::ssize(kernel); ++axis) {
    const int64_t skipped = -(window.overhang(axis) + (auto_pad == "SAME_LOWER" ? 2 : 1)) / 2;
    if (skipped > 0) x = slice(x, axis + 2, skipped, x.dim(axis + 2));
  }
  return x;
}

Value to_image(Value x) {
  const Value moved = channels_last(x);
  return x.rank() == 3 ? reshape(moved, {x.dim(0), 1, x.dim(2), x.dim(1)}) : moved;
}

Value from_image(Value image, int64_t onnx_rank) {
  return channels_first(onnx_rank == 3 ? reshape(image, {image.dim(0), image.dim(2), image.dim(3)}) : image);
}

Value pad_explicitly(Value image, Window& window, double fill) {
  for (int64_t axis = 0; axis < std::ssize(window.kernel); ++axis) {
    image = pad(image, axis + 1, std::exchange(window.pads_before[axis], 0), std::exchange(window.pads_after[axis], 0),
                fill);
    window.input[axis] = image.dim(axis + 1);
  }
  return image;
}

Value dilated_kernel(Value kernel, Window& window) {
  constexpr int64_t kMostTaps = 4096;
  const int64_t taps = element_count(window.kernel);
  for (int64_t axis = 0; axis < std::ssize(window.kernel); ++axis) {
    const int64_t reach = window.reach(axis);
    if (reach > window.kernel[axis]) {
      require(element_count(window.kernel) / window.kernel[axis] * reach <= std::max(taps, kMostTaps),
              "its dilated kernel covers more than {} elements", kMostTaps);
      Shape shape = kernel.shape(), blocks = around_axis(shape, axis);
      shape[axis] *= window.dilations[axis];
      const Value rows = reshape(kernel, {blocks[0] * blocks[1], 1, blocks[2]});
      kernel = slice(reshape(pad(rows, 1, 0, window.dilations[axis] - 1, 0), shape), axis, 0, reach);
    }
    window.kernel[axis] = reach;
    window.dilations[axis] = 1;
  }
  return kernel;
}

TensorType image_result(Value image, const Window& window, int64_t channels) {
  Shape shape = window.output;
  shape.insert(shape.begin(), image.dim(0));
  shape.push_back(channels);
  return {image.type(), shape};
}

}  // namespace hexglass
