#pragma once

#include "plugin/host.h"
#include "precompiled/context_node.h"

namespace hexglass {

// The node that stands for `fused` in the precompiled model.
Ort::Node host_node_for(const ContextNode& node, const Ort::ConstNode& fused);

}  // namespace hexglass
