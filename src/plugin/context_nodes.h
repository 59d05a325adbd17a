#pragma once

#include "plugin/host.h"
#include "precompiled/context_node.h"
#include "runtime/executor.h"

namespace hexglass {

// The node that stands for a Piece in the precompiled model.
Ort::Node host_node_for(const ContextNode& node, const Ports& ports);

}  // namespace hexglass
