#include "graph/masks.h"

#include <algorithm>

#include "graph/op_kinds.h"

namespace hexglass {
namespace {

bool takes_as_mask(const Graph& graph, const Node& node, ValueId value) {
  const auto is_constant = [&](ValueId id) { return id != kAbsent && graph.values[id].constant; };
  const auto is_mask = [&](ValueId id) { return id == kAbsent || graph.values[id].is_mask; };
  if (is_any_of(node, {"Softmax", "Shape", "Size"})) return true;
  if (node.op_type.ends_with("Attention")) return std::ranges::find(node.inputs, value) - node.inputs.begin() > 2;
  if (is_any_of(node, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}))
    return std::ranges::any_of(node.inputs, is_constant);
  const bool passes_on =
      moves_elements(node) ||
      is_any_of(node, {"Add", "Clip", "Max", "Min", "Mul", "Pad", "ScatterND", "Sum", "Trilu", "Where"}) ||
      (is_any_of(node, {"Div", "Sub"}) && node.input(1) != value);
  return passes_on && std::ranges::all_of(node.outputs, is_mask);
}

}  // namespace

void mark_masks(Graph& graph, const std::set<std::string>& outputs) {
  std::for_each(graph.nodes.rbegin(), graph.nodes.rend(), [&](const Node& node) {
    for (const ValueId id : node.outputs) {
      if (id == kAbsent) continue;
      GraphValue& value = graph.values[id];
      value.is_mask = is_float(value.type) && (!value.is_graph_output || outputs.contains(value.name)) &&
                      std::ranges::all_of(value.consumers,
                                          [&](NodeId reader) { return takes_as_mask(graph, graph.nodes[reader], id); });
    }
  });
}

}  // namespace hexglass
