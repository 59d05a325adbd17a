#include "planner/region_finder.h"

#include <algorithm>
#include <set>

#include "graph/op_kinds.h"
#include "graph/shape_corrections.h"
#include "lower/registry.h"

namespace hexglass {

RegionFinder::RegionFinder(const Graph& graph, bool is_allowed)
    : graph_(graph),
      is_allowed_(is_allowed),
      sizes_(graph),
      is_deferred_(graph.nodes.size()),
      next_stages_(graph.nodes.size()) {}

// A node whose result's shape depends on data stays outside, which ends the region there: what follows it is another.
bool RegionFinder::fits_a_region(NodeId id) const {
  const Node& node = graph_.nodes[id];
  return (sizes_.folds(id) || all_operators().contains(operator_name(node))) && can_wait_for_shapes(graph_, node) &&
         !sizes_.deciding_data(node);
}

bool RegionFinder::waits(const Unit& unit) const {
  const auto is_awaited = [&](ValueId id) {
    if (id == kAbsent) return false;
    const GraphValue& value = graph_.values[id];
    if (std::ranges::binary_search(unit.nodes, value.producer)) return false;
    return !value.is_static() || value.is_misinferred || (value.producer != kAbsent && is_deferred_[value.producer]);
  };
  return std::ranges::any_of(unit.nodes, [&](NodeId id) {
    const Node& node = graph_.nodes[id];
    return std::ranges::any_of(node.inputs, is_awaited) ||
           (hides_its_shape(node) && !graph_.values[node.output(0)].is_static());
  });
}

bool RegionFinder::takes(const Unit& unit) {
  if (!is_allowed_ || !waits(unit)) return false;
  if (!std::ranges::all_of(unit.nodes, [&](NodeId node) { return fits_a_region(node); })) return false;
  const bool ends_stage =
      std::ranges::any_of(unit.nodes, [&](NodeId node) { return may_be_misinferred(graph_, graph_.nodes[node]); });
  const int next_stage = stage(unit) + (ends_stage ? 1 : 0);
  for (const NodeId node : unit.nodes) {
    is_deferred_[node] = true;
    next_stages_[node] = next_stage;
  }
  return true;
}

int RegionFinder::stage(const Unit& unit) const {
  int latest = 0;
  for (const NodeId node : unit.nodes) {
    for (const NodeId before : graph_.predecessors(node)) {
      if (!std::ranges::binary_search(unit.nodes, before)) latest = std::max(latest, next_stages_[before]);
    }
  }
  return latest;
}

bool RegionFinder::computes_nothing(const std::vector<NodeId>& nodes) const {
  static const std::set<std::string> kMovers = {"Cast",     "Concat",         "DequantizeLinear", "Expand",   "Flatten",
                                                "Identity", "QuantizeLinear", "Reshape",          "Slice",    "Split",
                                                "Squeeze",  "Tile",           "Transpose",        "Unsqueeze"};
  return std::ranges::all_of(
      nodes, [&](NodeId node) { return sizes_.folds(node) || kMovers.contains(graph_.nodes[node].op_type); });
}

Refusal RegionFinder::explained(const Unit& unit, Refusal refusal) const {
  const Node& node = graph_.nodes[unit.anchor];
  if (const std::optional<ValueId> data = sizes_.deciding_data(node)) {
    return {Cause::dynamic_shape,
            fmt::format("the size of its result depends on the values in '{}', and HTP needs fixed shapes",
                        graph_.values[*data].name)};
  }
  if (may_be_misinferred(graph_, node) && graph_.values[node.input(0)].is_static()) {
    return {Cause::dynamic_shape, "the CPU provider gives its result another shape than ONNX defines",
            node.op_type == "Slice" ? "Make its bounds constant." : "Give it explicit pads."};
  }
  const auto is_misinferred = [&](ValueId id) { return id != kAbsent && graph_.values[id].is_misinferred; };
  if (!is_allowed_ && std::ranges::any_of(node.inputs, is_misinferred)) {
    return {Cause::dynamic_shape,
            "it follows a pool or Slice whose shape ONNX infers wrongly, and HTP needs fixed shapes",
            "Use opset 22 for a pool with ceil_mode, and the lowest int64 as the end of a backward Slice."};
  }
  if (is_allowed_ && is_any_of(node, {"If", "Loop", "Scan"}))
    return {Cause::dynamic_shape,
            "its shapes are open, so the CPU steers it. The nodes inside are placed on their own"};
  if (is_allowed_ && !waits(unit)) {
    return {Cause::dynamic_shape, refusal.reason, "Declare that shape in the model, since it cannot be inferred."};
  }
  return refusal;
}

}  // namespace hexglass
