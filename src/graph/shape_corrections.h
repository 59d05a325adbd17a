// For a few nodes, ONNX's shape inference disagrees with the CPU provider's kernel. The CPU pays no heed to inferred
// shapes, but a compiled graph would, and so would compute with elements that are not there.
#pragma once

#include "graph/graph.h"

namespace hexglass {

// Whether the shape that is inferred for the node's result is wrong for some shape of its input.
bool may_be_misinferred(const Graph& graph, const Node& node);

// Gives such nodes' results the shapes that they really have, and opens all the shapes that were inferred from a wrong
// one. Marks both kinds of value as `is_misinferred`.
void correct_shapes(Graph& graph);

// To the CPU provider, such an end of a Slice lies beyond the last element in the direction of the step, even
// backwards.
constexpr bool is_open_end(int64_t end) { return end == INT64_MAX || end == INT32_MAX; }

// The elements of an axis that a Slice takes.
struct SliceRange {
  int64_t begin, end, step;

  // `extent` is positive, and `step` is not zero.
  static SliceRange within(int64_t extent, int64_t start, int64_t end, int64_t step);
  int64_t count() const;
};

}  // namespace hexglass
