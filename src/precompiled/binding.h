#pragma once

#include "precompiled/context_node.h"
#include "qnn/compiled_graph.h"

namespace hexglass {

// The node's value for each tensor of its graph: by name, through the node's renamings, and then by position. An Error
// says in a clause how the two differ.
qnn::Endpoints bind_values(const Log& log, const Graph& graph, const Node& node, const ContextNode& context,
                           const qnn::StoredGraph& stored);

}  // namespace hexglass
