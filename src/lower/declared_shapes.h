// HTP needs shapes at compile time. Where an input decides one at run time, a lowering follows the shape that the model
// declares, and makes the run fail if the input contradicts it.
#pragma once

#include "lower/lowering.h"

namespace hexglass {

// Which elements of an integer tensor equal those of `expected`.
Value matches(Value actual, const Shape& expected);

// `indices` if every element of `condition` holds; else indices that make the Gather that reads them fail.
Value indices_provided(Value indices, Value condition);
// `x`, if every element of `condition` holds.
Value provided(Value x, Value condition);
// `x`, if the node's input `index` holds `expected`. A constant input is checked at once.
Value provided_input_is(Lowering& op, size_t index, const Shape& expected, Value x);

// The axes of a tensor of `rank` that input `index` may name; the first `count` if it is absent.
Axes possible_axes(Lowering& op, size_t index, int64_t count, int64_t rank);
// The element of `list` that belongs to `axis` according to that input, or `fallback` if none does.
Value entry_for_axis(Lowering& op, size_t index, Value list, int64_t axis, int64_t rank, int64_t fallback);

}  // namespace hexglass
