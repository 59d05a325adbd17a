#include "graph/region.h"

#include <algorithm>

namespace hexglass {

bool can_be_rebuilt(const Graph& graph, const Node& node) {
  const auto is_numeric = [&](ValueId id) {
    if (id == kAbsent) return true;
    const ElementType type = graph.values[id].type;
    return type != ElementType::undefined && type != ElementType::string;
  };
  // The editor makes no tensor attribute, and a ConstantOfShape can do without.
  const auto is_plain = [&](const auto& attribute) {
    if (std::holds_alternative<Constant>(attribute.second)) return node.op_type == "ConstantOfShape";
    return !std::holds_alternative<std::monostate>(attribute.second);
  };
  return node.implicit_inputs.empty() && std::ranges::all_of(node.attributes, is_plain) &&
         std::ranges::all_of(node.inputs, is_numeric) && std::ranges::all_of(node.outputs, is_numeric);
}

bool hides_its_shape(const Node& node) {
  return node.domain.empty() && node.opset < 16 && (node.op_type == "GreaterOrEqual" || node.op_type == "LessOrEqual");
}

Region region_of(const Graph& graph, const Sizes& sizes, const std::vector<NodeId>& nodes) {
  Region region;
  std::map<ValueId, ValueId> copies;
  const auto move_over = [&](ValueId& id, bool is_input) {
    if (id == kAbsent) return;
    const auto [copy, is_new] = copies.emplace(id, region.graph.values.size());
    const GraphValue& value = graph.values[id];
    if (is_new) region.graph.values.push_back({value.name, value.type, value.shape, value.symbols});
    if (is_new && is_input) {
      using enum Region::Role;
      const bool is_initializer = value.constant && value.producer == kAbsent;
      region.inputs.push_back({copy->second, is_initializer ? weight : sizes.is_size(id) ? size : data});
    }
    if (!is_input && graph.escapes(id, nodes)) region.outputs.push_back(copy->second);
    id = copy->second;
  };
  for (const NodeId id : nodes) {
    Node node = graph.nodes[id];
    for (ValueId& input : node.inputs) move_over(input, true);
    for (ValueId& output : node.outputs) move_over(output, false);
    region.graph.add(std::move(node));
  }
  return region;
}

}  // namespace hexglass
