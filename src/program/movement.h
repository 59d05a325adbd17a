// Ops that move data. Each does nothing where it can, folds constants, and merges with its own kind.
#pragma once

#include "program/builder.h"

namespace hexglass {

// The shape as (before, axis, after), which suits an op on one axis at any rank.
Shape around_axis(const Shape& shape, int64_t axis);

Value reshape(Value x, const Shape& shape);
Value before_reshapes(Value x);
Value transpose(Value x, const Axes& permutation);

// The permutation that takes axis `from` to position `to` and keeps the others in order.
Axes axis_move(int64_t rank, int64_t from, int64_t to);
Value move_axis(Value x, int64_t from, int64_t to);

// ONNX keeps channels on axis 1, and HTP on the last.
Value channels_last(Value x);
Value channels_first(Value x);

// QNN's Cast as it is. It is wrong towards bool; arithmetic.h has `convert`.
Value cast(Value x, ElementType type);

// Every `step`th element of one axis, from `begin` up to but not including `end`.
Value slice(Value x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1);
// The elements of one axis at `indices`, whose axes take its place. An index that is negative or too large is an error.
Value gather(Value x, int64_t axis, Value indices);
Value gather(Value x, int64_t axis, const std::vector<int64_t>& indices);
// The int32 constant 0, 1, ... along one axis of `shape`, in a shape that broadcasts to it.
Value positions(Builder& builder, const Shape& shape, int64_t axis);
// Repeats the whole of each axis.
Value tile(Value x, const Shape& repeats);
// Repeats `x` along its axes of one element, to the shape that it broadcasts to.
Value expand(Value x, const Shape& shape);
// Adds elements of value `fill` at both ends of one axis.
Value pad(Value x, int64_t axis, int64_t before, int64_t after, double fill);
Value concat(std::vector<Value> pieces, int64_t axis);

}  // namespace hexglass
