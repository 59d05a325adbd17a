#pragma once

#include "lower/lowering.h"

namespace hexglass {

// An index on which HTP's Gather fails, with room to add a real one.
constexpr int64_t kBeyondAnyAxis = 1 << 30;

// Indices into an axis of `extent` elements, counted from the front. HTP refuses or misreads negative ones.
Value from_front(Value indices, int64_t extent);
// The same, and the run fails if one is out of range. Only Gather has that check built in.
Value checked_indices(Value indices, int64_t extent);

// The last axis of `tuples` indexes the axes of `shape` from `batch_axes` on. Gives each tuple's position among all
// elements of the axes up to the last that is indexed, as one list.
Value row_numbers(Value tuples, const Shape& shape, int64_t batch_axes);
// `x` as a matrix whose rows are the elements of its first `axes` axes.
Value as_rows(Value x, int64_t axes);

// ONNX's GatherElements, for indices that are in range and counted from the front.
Value gather_elements(Value x, int64_t axis, Value indices);

}  // namespace hexglass
