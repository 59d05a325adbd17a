#include "graph/graph.h"

#include <algorithm>

#include "base/error.h"

namespace hexglass {

bool GraphValue::is_static() const {
  return shape && std::ranges::all_of(*shape, [](int64_t extent) { return extent >= 0; });
}

std::string GraphValue::describe() const {
  if (!shape) return fmt::format("{} of unknown shape", type);
  std::vector<std::string> extents;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    const bool named = axis < symbols.size() && !symbols[axis].empty();
    extents.push_back((*shape)[axis] >= 0 ? std::to_string((*shape)[axis]) : named ? symbols[axis] : "?");
  }
  return fmt::format("{}[{}]", type, fmt::join(extents, ","));
}

void Graph::add(Node node) {
  const auto id = static_cast<NodeId>(nodes.size());
  for (const auto* inputs : {&node.inputs, &node.implicit_inputs}) {
    for (const ValueId input : *inputs) {
      if (input != kAbsent) values[input].consumers.push_back(id);
    }
  }
  for (const ValueId output : node.outputs) {
    if (output != kAbsent) values[output].producer = id;
  }
  nodes.push_back(std::move(node));
}

std::vector<NodeId> Graph::predecessors(NodeId node) const {
  std::vector<NodeId> result;
  for (const auto* inputs : {&nodes[node].inputs, &nodes[node].implicit_inputs}) {
    for (const ValueId input : *inputs) {
      if (input != kAbsent && values[input].producer != kAbsent) result.push_back(values[input].producer);
    }
  }
  return result;
}

bool Graph::escapes(ValueId value, const std::vector<NodeId>& members) const {
  return values[value].is_graph_output || std::ranges::any_of(values[value].consumers, [&](NodeId consumer) {
           return !std::ranges::binary_search(members, consumer);
         });
}

}  // namespace hexglass
