#include "graph/unit.h"

#include <algorithm>

#include "graph/fusions.h"

namespace hexglass {
namespace {

Unit unit_ending_at(const Graph& graph, NodeId root, const std::vector<Fusion>& fusions,
                    const std::vector<bool>& available) {
  for (const Fusion& fusion : fusions) {
    const std::optional<pattern::Match> match = pattern::Match::at(graph, root, fusion.root, available);
    std::optional<Node> fused = match ? fusion.fuse(*match) : std::nullopt;
    if (!fused) continue;
    const std::vector<NodeId> members = match->nodes();
    // A wildcard can match a value of the pattern itself, which the fused node would then never get.
    const auto is_inner = [&](ValueId input) {
      return input != kAbsent && std::ranges::binary_search(members, graph.values[input].producer);
    };
    if (std::ranges::any_of(fused->inputs, is_inner)) continue;
    fused->name = graph.nodes[root].name;
    fused->outputs = graph.nodes[root].outputs;
    return {members, std::move(*fused)};
  }
  return single_unit(graph, root);
}

}  // namespace

Unit single_unit(const Graph& graph, NodeId node) { return {{node}, graph.nodes[node]}; }

std::vector<Unit> match_units(const Graph& graph, std::vector<bool> available) {
  const std::vector<Fusion> fusions = all_fusions();
  std::vector<Unit> units;
  // Backwards, so that the longest form of a pattern is met first.
  for (NodeId root = static_cast<NodeId>(graph.nodes.size()) - 1; root >= 0; --root) {
    if (!available[root]) continue;
    units.push_back(unit_ending_at(graph, root, fusions, available));
    for (const NodeId member : units.back().nodes) available[member] = false;
  }
  std::ranges::reverse(units);
  return units;
}

}  // namespace hexglass
