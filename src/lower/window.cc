#include "lower/window.h"

#include <algorithm>
#include <utility>

namespace hexglass {

Window read_window(Lowering& op, Value x, const Shape& kernel) {
  const int64_t rank = x.rank() - 2;
  require(rank >= 1 && rank <= 3, "it has {} spatial axes, and HTP takes 1 to 3", rank);
  const Shape pads = op.integers("pads", Shape(2 * rank, 0));
  Window window{.input = {x.shape().begin() + 2, x.shape().end()},
                .kernel = kernel,
                .strides = op.integers("strides", Shape(rank, 1)),
                .dilations = op.integers("dilations", Shape(rank, 1))};
  require(std::ssize(pads) == 2 * rank && std::ssize(op.output_shape()) == x.rank() && std::ssize(kernel) == rank &&
              std::ssize(window.strides) == rank && std::ssize(window.dilations) == rank,
          "its kernel, strides, dilations or pads do not match its {} spatial axes", rank);
  window.output = {op.output_shape().begin() + 2, op.output_shape().end()};
  window.pads_before = window.pads_after = Shape(rank, 0);

  const std::string auto_pad = op.text("auto_pad", "NOTSET");
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
      const int64_t total = std::max<int64_t>(window.overhang(axis), 0);
      window.pads_before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      window.pads_after[axis] = total - window.pads_before[axis];
    } else if (auto_pad != "VALID") {
      window.pads_before[axis] = pads[axis];
      window.pads_after[axis] = pads[rank + axis];
    }
  }
  require(std::min(std::ranges::min(window.pads_before), std::ranges::min(window.pads_after)) >= 0,
          "it has negative pads");
  if (rank == 1) {
    for (Shape* list : {&window.input, &window.output, &window.kernel, &window.strides, &window.dilations}) {
      list->insert(list->begin(), 1);
    }
    for (Shape* list : {&window.pads_before, &window.pads_after}) list->insert(list->begin(), 0);
  }
  return window;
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

TensorType image_result(Value image, const Window& window, int64_t channels) {
  Shape shape = window.output;
  shape.insert(shape.begin(), image.dim(0));
  shape.push_back(channels);
  return {image.type(), shape};
}

}  // namespace hexglass
