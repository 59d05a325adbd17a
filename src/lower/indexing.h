#pragma once

#include "lower/lowering.h"

namespace hexglass {

// An index on which HTP's Gather fails, with room to add a real one.
constexpr int64_t kBeyondAnyAxis = 1 << 30;

// Indices into an axis of `extent` elements, counted from the front. HTP refuses or misreads negative ones.
Value from_front(Value indices, int64_t extent);

}  // namespace hexglass
