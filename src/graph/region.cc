#include "graph/region.h"

#include <algorithm>

#include "graph/shape_corrections.h"

namespace hexglass {

std::vector<std::string> Region::input_names() const {
  std::vector<std::string> names;
  for (const Input& input : inputs) names.push_back(graph.values[input.value].name);
  return names;
}

std::vector<std::string> Region::output_names() const {
  std::vector<std::string> names;
  for (const ValueId output : outputs) names.push_back(graph.values[output].name);
  return names;
}

bool can_wait_for_shapes(const Graph& graph, const Node& node) {
  const auto is_numeric = [&](ValueId id) {
    if (id == kAbsent) return true;
    const ElementType type = graph.values[id].type;
    return type != ElementType::undefined && type != ElementType::string;
  };
  const auto is_plain = [](const auto& attribute) {
    return !std::holds_alternative<Subgraph>(attribute.second) &&
           !std::holds_alternative<std::monostate>(attribute.second);
  };
  return node.implicit_inputs.empty() && std::ranges::all_of(node.attributes, is_plain) &&
         std::ranges::all_of(node.inputs, is_numeric) && std::ranges::all_of(node.outputs, is_numeric);
}

bool hides_its_shape(const Node& node) {
  return node.domain.empty() && node.opset < 16 && (node.op_type == "GreaterOrEqual" || node.op_type == "LessOrEqual");
}

// The length of GroupQueryAttention's present follows from an input's value. Other declared shapes are left out, since
// models often declare sizes that hold only for the inputs that they were exported with.
std::optional<Shape> shape_to_declare(const Region& region, ValueId value) {
  const GraphValue& known = region.graph.values[value];
  if (!region.is_open) return known.shape;
  const Node& source = region.graph.nodes[known.producer];
  const bool is_present =
      source.op_type == "GroupQueryAttention" && (value == source.output(1) || value == source.output(2));
  if (!is_present || !known.shape || known.shape->size() != 4) return std::nullopt;
  return Shape{-1, -1, (*known.shape)[2], -1};
}

namespace {

// Without `sizes`, all shapes are fixed.
Region cut_out(const Graph& graph, const Sizes* sizes, const std::vector<NodeId>& nodes) {
  Region region{.graph = {.opsets = graph.opsets}, .is_open = sizes != nullptr};
  std::map<ValueId, ValueId> copies;
  const auto move_over = [&](ValueId& id, bool is_input) {
    if (id == kAbsent) return;
    const auto [copy, is_new] = copies.emplace(id, region.graph.values.size());
    const GraphValue& value = graph.values[id];
    if (is_new) {
      region.graph.values.push_back({.name = value.name,
                                     .type = value.type,
                                     .shape = value.shape,
                                     .symbols = value.symbols,
                                     .encoding = value.encoding,
                                     .is_mask = value.is_mask});
    }
    if (is_new && is_input) {
      using enum Region::Role;
      const bool is_initializer = value.constant && value.producer == kAbsent;
      const Region::Role role = sizes == nullptr ? fixed : sizes->is_size(id) ? size : data;
      region.inputs.push_back({copy->second, is_initializer ? weight : role});
    }
    if (!is_input && graph.escapes(id, nodes)) {
      region.outputs.push_back(copy->second);
      region.graph.values[copy->second].is_graph_output = true;
    }
    id = copy->second;
  };
  for (const NodeId id : nodes) {
    Node node = graph.nodes[id];
    region.has_doubtful_shapes = region.has_doubtful_shapes || may_be_misinferred(graph, node);
    node.steps.clear();
    for (ValueId& input : node.inputs) move_over(input, true);
    for (ValueId& input : node.implicit_inputs) move_over(input, true);
    for (ValueId& output : node.outputs) move_over(output, false);
    region.graph.add(std::move(node));
  }
  return region;
}

}  // namespace

Region open_region_of(const Graph& graph, const Sizes& sizes, const std::vector<NodeId>& nodes) {
  return cut_out(graph, &sizes, nodes);
}

Region fixed_region_of(const Graph& graph, const std::vector<NodeId>& nodes) { return cut_out(graph, nullptr, nodes); }

}  // namespace hexglass
