#pragma once

#include "graph/graph.h"
#include "planner/plan.h"

namespace hexglass {

// Puts a failed compile into plain words, with a remedy.
Refusal diagnose(const qnn::CallFailed& failure, const qnn::Chip& chip, int vtcm_mb);

// "node 'head' (Conv, input float32[1,2048,8,8])", or a short list for several nodes.
std::string describe_nodes(const Graph& graph, const std::vector<NodeId>& nodes);

}  // namespace hexglass
