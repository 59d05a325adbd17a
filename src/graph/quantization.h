// What the graph's Quantize, Dequantize and QLinear nodes say about its values.
#pragma once

#include "graph/graph.h"

namespace hexglass {

// Where a node has its quantised values. Each scale is followed by its zero point.
struct QuantizedOperands {
  // Each is followed by its scale.
  std::vector<size_t> inputs;
  std::optional<size_t> output_scale;
};

// Empty for a node that has none.
QuantizedOperands quantized_operands(const Node& node);

bool is_quantize(const Node& node);
bool is_dequantize(const Node& node);

// Makes the output of each Dequantize of constants a constant, and gives a value its encoding if every node that
// touches it takes it as quantised in that same way. Nodes that only move its elements pass the encoding on, and get
// a step that lowers them as quantised ops.
void annotate_quantization(Graph& graph);

// A sentence for the first of the values whose scale cannot be meant, with a count of the others; or nothing.
std::optional<std::string> absurd_scale_warning(const Graph& graph);

// Whether the node quantises an input of the graph, or dequantises into an output.
bool converts_at_graph_edge(const Graph& graph, const Node& node);

}  // namespace hexglass
