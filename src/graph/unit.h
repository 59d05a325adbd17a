#pragma once

#include "graph/graph.h"

namespace hexglass {

// The domain of steps that stand for a pattern and have no counterpart in ONNX.
constexpr const char* kInternalDomain = "hexglass";

// Nodes that go to the NPU together or not at all.
struct Unit {
  // Sorted.
  std::vector<NodeId> nodes;
  // The node that does the work. Units in the order of their anchors are in topological order.
  NodeId anchor = kAbsent;
  // What the unit as a whole computes.
  std::string op_type;
  // What is lowered, in order: nodes of the graph, or ones that stand for a fused pattern.
  std::vector<Node> steps;
  // What it falls apart into; empty for one node.
  std::vector<Unit> parts;
};

Unit single_unit(const Graph& graph, NodeId node);

// Covers the `available` nodes with units, in topological order. A node that dequantises weights goes with its reader.
std::vector<Unit> match_units(const Graph& graph, std::vector<bool> available);

}  // namespace hexglass
