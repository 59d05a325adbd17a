#pragma once

#include "graph/graph.h"

namespace hexglass {

// Has each node of one of these op types lowered to the op that it maps to, in place of any lowering of ours.
void assign_package_ops(Graph& graph, const std::map<std::string, std::string>& types);

}  // namespace hexglass
