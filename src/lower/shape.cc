// Operators that rearrange elements by rules known at compile time.
#include <algorithm>

#include "lower/registry.h"

namespace hexglass {
namespace {

// Shapes are static, so the output's shape says all that the attributes and other inputs do.
void lower_to_output_shape(Lowering& op) {
  op.ignore({"allowzero", "axes", "axis"});
  op.output(0, reshape(op.input(0), op.output_shape()));
}

void lower_reshape(Lowering& op) {
  // A shape that arrives at run time could differ from the declared one.
  if (op.has_input(1)) op.constant_input(1, "shape or axes");
  lower_to_output_shape(op);
}

void lower_dropout(Lowering& op) {
  op.ignore({"ratio", "seed"});
  require(!op.has_input(2) || op.constant_input(2, "training mode").scalar() == 0, "it is in training mode");
  op.output(0, op.input(0));
}

void lower_transpose(Lowering& op) {
  const Value x = op.input(0);
  Axes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  op.output(0, transpose(x, op.integers("perm", reversed)));
}

void lower_concat(Lowering& op) {
  op.output(0, concat(op.inputs(), op.axis("axis", 0, std::ssize(op.output_shape()))));
}

void lower_slice(Lowering& op) {
  Value x = op.input(0);
  const Shape starts = op.integers_or_input("starts", 1), ends = op.integers_or_input("ends", 2);
  Axes axes = op.integers_or_input("axes", 3);
  Shape steps = op.integers_or_input("steps", 4);
  if (axes.empty()) axes = axis_range(0, std::ssize(starts));
  steps.resize(starts.size(), 1);
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = normalized_axis(axes.at(i), x.rank()), extent = x.dim(axis);
    require(steps[i] != 0 && extent > 0, "it has a step of 0 or an empty input");
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const auto position = [&](int64_t index, int64_t lowest) {
      return std::clamp(index < 0 ? index + extent : index, lowest, step > 0 ? extent : extent - 1);
    };
    x = slice(x, axis, position(starts[i], 0), position(ends.at(i), step > 0 ? 0 : -1), step);
  }
  op.output(0, x);
}

}  // namespace

Operators shape_operators() {
  return {
      {"Concat", lower_concat},
      {"Dropout", lower_dropout, "Not in training mode, and without the mask."},
      {"Flatten", lower_to_output_shape},
      {"Identity", lower_to_output_shape},
      {"Reshape", lower_reshape, "The shape must be constant."},
      {"Slice", lower_slice, "Starts, ends, axes and steps must be constant."},
      {"Squeeze", lower_reshape, "The axes must be constant."},
      {"Transpose", lower_transpose},
      {"Unsqueeze", lower_reshape, "The axes must be constant."},
  };
}

}  // namespace hexglass
