#include "graph/witnesses.h"

#include <algorithm>

#include "graph/op_kinds.h"
#include "graph/reference.h"

namespace hexglass {
namespace {

std::optional<Selection> selection_of(const Node& node) {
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
  if (node.op_type == "Hardmax")
    return Selection{node.input(0), node.output(0), false, integer("axis", node.opset < 13 ? 1 : -1)};
  return std::nullopt;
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
  for (const Node& node : graph.nodes) {
    if (node.op_type.starts_with("Reduce") || node.op_type.starts_with("Global")) call_witness(node.output(0));
    const std::optional<Selection> selection = selection_of(node);
    if (!selection || selection->result == kAbsent) continue;
    expose(selection->operand);
    expose(selection->result);
    result.selections.push_back(*selection);
  }
  return result;
}

}  // namespace hexglass
