// The work that FP16 cannot do, whatever the inputs.
#pragma once

#include "graph/sizes.h"

namespace hexglass {

// Each reason completes "The node stays on the CPU because ...".
std::map<NodeId, std::string> nodes_needing_float32(const Graph& graph, const Sizes& sizes);

}  // namespace hexglass
