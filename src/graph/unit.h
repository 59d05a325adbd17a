#pragma once

#include "graph/graph.h"

namespace hexglass {

// Nodes that go to the NPU together or not at all.
struct Unit {
  // Sorted. Only the last one has outputs that are used outside the unit.
  std::vector<NodeId> nodes;
  // What is lowered: the node itself, or one that stands for a fused pattern.
  Node operation;
};

Unit single_unit(const Graph& graph, NodeId node);

// Covers the `available` nodes with units, in topological order.
std::vector<Unit> match_units(const Graph& graph, std::vector<bool> available);

}  // namespace hexglass
