#pragma once

#include <set>

#include "graph/graph.h"

namespace hexglass {

// Sets GraphValue::is_mask where a value leads only to a Softmax or an attention's mask, to which minus infinity and
// the end of FP16's range are all one. `outputs` names the outputs of the graph of which that is known.
void mark_masks(Graph& graph, const std::set<std::string>& outputs);

}  // namespace hexglass
