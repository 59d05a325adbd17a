#include "graph/unit.h"

#include <algorithm>

#include "graph/fusions.h"
#include "graph/quantized_units.h"

namespace hexglass {
namespace {

Unit fused_unit(const Graph& graph, const std::vector<NodeId>& members, Node fused) {
  const NodeId root = members.back();
  fused.name = graph.nodes[root].name;
  fused.outputs = graph.nodes[root].outputs;
  fused.is_fused = true;
  Unit unit{members, root, fused.op_type, {fused}};
  for (const NodeId member : members) unit.parts.push_back(single_unit(graph, member));
  return unit;
}

Unit unit_ending_at(const Graph& graph, NodeId root, const std::vector<Fusion>& fusions,
                    const std::vector<bool>& available) {
  Unit unit = single_unit(graph, root);
  for (const Fusion& fusion : fusions) {
    const auto take = [&](const pattern::Match& match) {
      const std::optional<Node> fused = fusion.fuse(match);
      const std::vector<NodeId> members = match.nodes();
      // A wildcard can match a value of the pattern itself, which the fused node would then never get.
      const auto is_inner = [&](ValueId input) {
        return input != kAbsent && std::ranges::binary_search(members, graph.values[input].producer);
      };
      if (!fused || std::ranges::any_of(fused->inputs, is_inner)) return false;
      unit = fused_unit(graph, members, *fused);
      return true;
    };
    if (pattern::Match::find(graph, root, fusion.root, available, take)) break;
  }
  return unit;
}

// Takes in the nodes that make constants for this unit alone. They need no step: their results are known.
void adopt_constant_makers(const Graph& graph, Unit& unit, std::vector<bool>& available) {
  std::vector<NodeId> adopted;
  for (Unit& part : unit.parts) {
    adopt_constant_makers(graph, part, available);
    adopted.insert(adopted.end(), part.nodes.begin(), part.nodes.end());
  }
  for (const NodeId member : unit.nodes) {
    for (const NodeId source : graph.predecessors(member)) {
      const ValueId value = graph.nodes[source].output(0);
      if (!available[source] || value == kAbsent || !graph.values[value].constant || graph.escapes(value, {member}))
        continue;
      available[source] = false;
      adopted.push_back(source);
    }
  }
  unit.nodes.insert(unit.nodes.end(), adopted.begin(), adopted.end());
  std::ranges::sort(unit.nodes);
  unit.nodes.erase(std::unique(unit.nodes.begin(), unit.nodes.end()), unit.nodes.end());
}

}  // namespace

Unit single_unit(const Graph& graph, NodeId node) {
  const Node& source = graph.nodes[node];
  return {{node}, node, source.op_type, source.steps.empty() ? std::vector{source} : source.steps};
}

std::vector<Unit> match_units(const Graph& graph, std::vector<bool> available) {
  std::vector<Unit> units;
  const auto take = [&](Unit unit) {
    for (const NodeId member : unit.nodes) available[member] = false;
    adopt_constant_makers(graph, unit, available);
    units.push_back(std::move(unit));
  };
  const auto count = static_cast<NodeId>(graph.nodes.size());
  for (NodeId node = 0; node < count; ++node) {
    if (std::optional<Unit> unit = dynamically_quantized_unit(graph, node, available)) take(std::move(*unit));
  }
  const std::vector<Fusion> fusions = all_fusions();
  // Backwards, so that the longest form of a pattern is met first.
  for (NodeId root = count - 1; root >= 0; --root) {
    if (available[root]) take(unit_ending_at(graph, root, fusions, available));
  }
  return join_quantized_units(graph, std::move(units));
}

}  // namespace hexglass
