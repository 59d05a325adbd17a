// What analyses of a graph's numbers need to know of ONNX's operators.
#pragma once

#include "graph/graph.h"

namespace hexglass {

// Whether the node has one of these op types, in any domain.
bool is_any_of(const Node& node, std::initializer_list<std::string_view> op_types);

// Its results are elements of its inputs, perhaps in another type.
bool moves_elements(const Node& node);

// It sums many products, as a network's layers do. Its results are never exact, and the CPU would be slow at it.
bool is_heavy(const Node& node);

// It takes a float to an integer type.
bool casts_to_integer(const Graph& graph, const Node& node);

}  // namespace hexglass
