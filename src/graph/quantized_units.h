#pragma once

#include "graph/unit.h"

namespace hexglass {

// The DynamicQuantizeLinear at `node` and all that it feeds, if that is only integer products with constant weights
// which are scaled back to float. They run as float products.
std::optional<Unit> dynamically_quantized_unit(const Graph& graph, NodeId node, const std::vector<bool>& available);

// Joins each unit whose float inputs all come from Dequantize nodes, and whose float outputs all go to Quantize nodes,
// with those nodes. A Relu or Clip may stand before the Quantize.
std::vector<Unit> join_quantized_units(const Graph& graph, std::vector<Unit> units);

}  // namespace hexglass
