#include "planner/taps.h"

#include <algorithm>

#include "planner/validation.h"
#include "program/link.h"

namespace hexglass {
namespace {

constexpr int64_t kMostStageBytes = int64_t{256} << 20;
// The compiler's time grows faster than the number of outputs.
constexpr size_t kMostStageTaps = 128;

std::vector<const GraphValue*> tapped_outputs(const Graph& graph, const Unit& unit, const std::set<std::string>& taps) {
  std::vector<const GraphValue*> values;
  for (const NodeId node : unit.nodes) {
    for (const ValueId id : graph.nodes[node].outputs) {
      if (id != kAbsent && taps.contains(graph.values[id].name)) values.push_back(&graph.values[id]);
    }
  }
  return values;
}

// The programs of the nodes whose results the candidate's own program does not give, up to the first that the NPU
// cannot run alone.
void add_inner_fragments(const Graph& graph, const Candidate& member, const qnn::Validator& validator,
                         std::deque<Program>& fragments) {
  for (const NodeId node : member.unit.nodes) {
    const auto is_given = [&](ValueId id) {
      return id != kAbsent && std::ranges::count(member.fragment.outputs, graph.values[id].name, &Port::name) > 0;
    };
    if (std::ranges::any_of(graph.nodes[node].outputs, is_given)) continue;
    std::variant<Program, Refusal> outcome =
        lower_and_validate(graph, single_unit(graph, node), member.fragment.guards.disabled, validator);
    if (!std::holds_alternative<Program>(outcome)) return;
    fragments.push_back(std::get<Program>(std::move(outcome)));
  }
}

}  // namespace

std::set<std::string> taps_within(const Graph& graph, const Candidates& members, const PlannerSettings& settings) {
  const std::vector<NodeId> nodes = nodes_of(members);
  std::set<std::string> taps;
  for (const NodeId node : nodes) {
    for (const ValueId id : settings.values_to_tap(graph.nodes[node])) {
      const GraphValue& value = graph.values[id];
      if (value.is_static() && std::ranges::binary_search(nodes, value.producer)) taps.insert(value.name);
    }
  }
  return taps;
}

std::vector<Candidates> tapped_stages(const Graph& graph, const Candidates& members,
                                      const std::set<std::string>& taps) {
  std::vector<Candidates> stages;
  int64_t stage_bytes = 0;
  size_t stage_taps = 0;
  for (Candidate* member : members) {
    const std::vector<const GraphValue*> values = tapped_outputs(graph, member->unit, taps);
    int64_t bytes = 0;
    for (const GraphValue* value : values) bytes += TensorType{value->type, value->shape.value()}.bytes();
    const bool is_full = stage_bytes + bytes > kMostStageBytes || stage_taps + values.size() > kMostStageTaps;
    if (stages.empty() || (is_full && stage_taps > 0)) {
      stages.emplace_back();
      stage_bytes = 0;
      stage_taps = 0;
    }
    stages.back().push_back(member);
    stage_bytes += bytes;
    stage_taps += values.size();
  }
  return stages;
}

Program tapped_program(const Graph& graph, const Candidates& stage, const std::set<std::string>& taps,
                       const qnn::Validator& validator) {
  std::deque<Program> inner;
  std::vector<const Program*> fragments;
  for (const Candidate* member : stage) {
    const size_t first = inner.size();
    if (!tapped_outputs(graph, member->unit, taps).empty()) add_inner_fragments(graph, *member, validator, inner);
    for (size_t i = first; i < inner.size(); ++i) fragments.push_back(&inner[i]);
    fragments.push_back(&member->fragment);
  }
  const std::set<std::string> needed = escaping_values(graph, nodes_of(stage));
  return link(fragments, [&](const std::string& name) { return needed.contains(name) || taps.contains(name); });
}

}  // namespace hexglass
