#include "graph/witnesses.h"

#include <algorithm>

#include "graph/op_kinds.h"
#include "graph/reference.h"

namespace hexglass {
namespace {

std::optional<Selection> selection_of(const Node& node, const std::vector<bool>& is_live) {
  const auto integer = [&](const char* name, int64_t fallback) {
    const int64_t* value = node.attribute<int64_t>(name);
    return value != nullptr ? *value : fallback;
  };
  if (is_any_of(node, {"ArgMax", "GlobalMaxPool", "ReduceMax"})) return Selection{node.input(0), node.output(0)};
  if (is_any_of(node, {"ArgMin", "ReduceMin"})) return Selection{node.input(0), node.output(0), true};
  if (node.op_type == "TopK") return Selection{node.input(0), node.output(0), integer("largest", 1) == 0};
  if (node.op_type == "DynamicQuantizeLinear") return Selection{node.input(0), node.output(1)};
  if (node.op_type == "MaxPool") return Selection{node.input(0), node.output(0), false, 2};
  if (is_any_of(node, {"LogSoftmax", "Softmax"}))
    return Selection{node.input(0), node.input(0), false, std::nullopt, integer("axis", -1)};
  if (is_any_of(node, {"GatherND", "ScatterND"}) && is_live[node.input(1)])
    return Selection{node.input(0), node.input(0), false, integer("batch_dims", 0)};
  if (is_any_of(node, {"Gather", "GatherElements", "Scatter", "ScatterElements"}) && is_live[node.input(1)])
    return Selection{.operand = node.input(0), .result = node.input(0), .indexed_axis = integer("axis", 0)};
  if (node.op_type == "Hardmax")
    return Selection{node.input(0), node.output(0), false, integer("axis", node.opset < 13 ? 1 : -1)};
  return std::nullopt;
}

// By value: whether it depends on the inputs' elements, and not only on their shapes.
std::vector<bool> live_values(const Region& region) {
  std::vector<bool> is_live(region.graph.values.size());
  for (const auto& [id, role] : region.inputs) is_live[id] = role != Region::Role::weight;
  for (const Node& node : region.graph.nodes) {
    const bool reads_live = !is_any_of(node, {"Shape", "Size"}) &&
                            std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kAbsent && is_live[id]; });
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) is_live[id] = reads_live;
    }
  }
  return is_live;
}

}  // namespace

Witnessed unwitnessed(const Region& region) {
  Witnessed result{reference_for(region).region};
  result.region.outputs.resize(region.outputs.size());
  return result;
}

Witnessed witnessed(const Region& region) {
  Reference reference = reference_for(region);
  Witnessed result{std::move(reference.region)};
  const Graph& graph = result.region.graph;
  std::vector<ValueId>& outputs = result.region.outputs;
  outputs.resize(region.outputs.size());
  const auto expose = [&](ValueId id) {
    if (graph.values[id].producer != kAbsent && std::ranges::count(outputs, id) == 0) outputs.push_back(id);
  };
  const auto call_witness = [&](ValueId id) {
    if (id == kAbsent || !is_float(graph.values[id].type) || graph.values[id].producer == kAbsent) return;
    expose(id);
    result.witnesses.push_back(id);
  };
  for (const Decision& decision : reference.decisions) {
    if (decision.follows_layer) std::ranges::for_each(decision.operands, call_witness);
  }
  const std::vector<bool> is_live = live_values(result.region);
  for (const Node& node : graph.nodes) {
    if (node.op_type.starts_with("Reduce") || node.op_type.starts_with("Global")) call_witness(node.output(0));
    const std::optional<Selection> selection = selection_of(node, is_live);
    if (!selection || selection->result == kAbsent) continue;
    expose(selection->operand);
    expose(selection->result);
    result.selections.push_back(*selection);
  }
  return result;
}

}  // namespace hexglass
