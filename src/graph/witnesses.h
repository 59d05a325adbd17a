// The inner values that show what padding does to a region, also where its outputs hide that for the inputs at hand.
#pragma once

#include "graph/region.h"

namespace hexglass {

// A node that picks among elements. Padding that loses in one run may win in the next.
struct Selection {
  ValueId operand, result;
  bool takes_smallest = false;
  // Its result grows with the axes from this one on, though it picks along them.
  std::optional<int64_t> first_window_axis;
  // A Softmax picks along this one, where one score is far above the rest.
  std::optional<int64_t> softmax_axis;
  // It takes the places along this one that the inputs' values name, which may count from the end.
  std::optional<int64_t> indexed_axis;
};

struct Witnessed {
  // As the CPU runs it to judge the NPU, with the values below among its inputs and outputs.
  Region region;
  // Floats that a threshold or a ranking may hide, and that sound padding leaves as they are.
  std::vector<ValueId> witnesses;
  std::vector<Selection> selections;
};

Witnessed witnessed(const Region& region);
// For real inputs, whose inner values may be too large to keep.
Witnessed unwitnessed(const Region& region);

}  // namespace hexglass
