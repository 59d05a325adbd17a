#include "planner/placement.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "graph/precision.h"
#include "graph/quantization.h"
#include "planner/validation.h"
#include "program/link.h"

namespace hexglass {
namespace {

std::optional<Refusal> refusal_by_option(const Graph& graph, const Node& node, const PlannerSettings& settings) {
  if (settings.cpu_op_types.contains(node.op_type)) {
    return Refusal{Cause::requested, "the option op_affinity gives its op type to the CPU"};
  }
  if (settings.offloads_io_quantization && converts_at_graph_edge(graph, node)) {
    return Refusal{
        Cause::requested,
        "the option offload_graph_io_quantization leaves the model's first Quantize and last Dequantize to the CPU"};
  }
  if (settings.is_export_closed) {
    return Refusal{Cause::unsupported,
                   "ONNX Runtime expanded it from a function only after the precompiled graphs were made",
                   "Inline that function first, with onnx.inliner."};
  }
  const auto is_empty = [&](ValueId id) {
    return id != kAbsent && graph.values[id].is_used() && graph.values[id].is_empty();
  };
  if (settings.compiler.exports && std::ranges::any_of(node.outputs, is_empty)) {
    return Refusal{Cause::unsupported, "it gives an empty tensor, which a precompiled graph cannot"};
  }
  const auto is_misinferred = [&](ValueId id) { return id != kAbsent && graph.values[id].is_misinferred; };
  if (settings.compiler.exports && std::ranges::any_of(node.outputs, is_misinferred)) {
    return Refusal{Cause::unsupported, "ONNX infers a wrong shape for its result, which a precompiled model would keep",
                   "Use opset 22 for a pool with ceil_mode, and the lowest int64 as the end of a backward Slice."};
  }
  return std::nullopt;
}

// Whether the unit is, or holds, nodes that were fused into another op. One op with its Quantize and Dequantize nodes
// is not: if the op stays on the CPU, they do best beside it.
bool is_pattern(const Unit& unit) {
  size_t part_steps = 0;
  for (const Unit& part : unit.parts) part_steps += part.steps.size();
  return part_steps > unit.steps.size() || std::ranges::any_of(unit.parts, is_pattern);
}

bool borders_other_nodes(const Graph& graph, const std::vector<NodeId>& nodes) {
  const auto is_outside = [&](NodeId node) { return !std::ranges::binary_search(nodes, node); };
  const auto is_read_outside = [&](ValueId value) {
    return value != kAbsent && std::ranges::any_of(graph.values[value].consumers, is_outside);
  };
  return std::ranges::any_of(nodes, [&](NodeId node) {
    return std::ranges::any_of(graph.predecessors(node), is_outside) ||
           std::ranges::any_of(graph.nodes[node].outputs, is_read_outside);
  });
}

// Whether the nodes make short lists out of short lists of int64 from other nodes, as the arithmetic after a Shape
// does.
bool only_computes_sizes(const Graph& graph, const std::vector<NodeId>& nodes) {
  const auto is_short = [&](ValueId id) {
    return id == kAbsent ||
           (graph.values[id].is_static() && element_count(graph.values[id].shape.value()) <= kLongestShape);
  };
  const auto holds_sizes = [&](ValueId id) {
    if (id == kAbsent) return true;
    const GraphValue& value = graph.values[id];
    return value.constant || std::ranges::binary_search(nodes, value.producer) ||
           (value.producer != kAbsent && value.type == ElementType::int64 && is_short(id));
  };
  return std::ranges::all_of(nodes, [&](NodeId node) {
    return std::ranges::all_of(graph.nodes[node].inputs, holds_sizes) &&
           std::ranges::all_of(graph.nodes[node].outputs, is_short);
  });
}

}  // namespace

std::set<std::string> escaping_values(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::set<std::string> names;
  for (const NodeId node : nodes) {
    for (const ValueId output : graph.nodes[node].outputs) {
      if (output != kAbsent && graph.escapes(output, nodes)) names.insert(graph.values[output].name);
    }
  }
  return names;
}

std::vector<NodeId> nodes_of(const Candidates& members) {
  std::vector<NodeId> nodes;
  for (const Candidate* member : members)
    nodes.insert(nodes.end(), member->unit.nodes.begin(), member->unit.nodes.end());
  std::ranges::sort(nodes);
  return nodes;
}

Placement::Placement(const Graph& graph, const PlannerSettings& settings, const Recipe& recipe,
                     const qnn::Validator& validator)
    : graph_(graph),
      validator_(validator),
      allows_cpu_fallback_(settings.allows_cpu_fallback),
      saves_graphs_(settings.compiler.exports || settings.compiler.reloads),
      disabled_guards_(recipe.disabled_guards),
      region_finder_(graph, settings.makes_regions),
      refusals_(graph.nodes.size()) {
  if (!validator.chip().has_float) {
    remedy_for_floats_ = remedy_for_floats(graph, validator.chip());
    has_no_use_for_floats_ = !quantizes_activations(graph);
  }
  const std::set<std::string_view> requested(recipe.cpu_nodes.begin(), recipe.cpu_nodes.end());
  const std::set<std::string_view> repaired(recipe.repaired_nodes.begin(), recipe.repaired_nodes.end());
  // Without the CPU, such a node is watched and checked like any other.
  const std::map<NodeId, std::string> imprecise = settings.allows_cpu_fallback && settings.places_for_precision
                                                      ? nodes_needing_float32(graph, sizes())
                                                      : std::map<NodeId, std::string>();
  std::vector<bool> available(graph.nodes.size());
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    refusals_[node] = requested.contains(trimmed(graph.nodes[node].name))
                          ? Refusal{Cause::requested, "the option cpu_nodes names it"}
                          : refusal_by_option(graph, graph.nodes[node], settings);
    if (repaired.contains(graph.nodes[node].name))
      refusals_[node] = Refusal{Cause::repair, "a check has found its result wrong on the NPU"};
    if (const auto need = imprecise.find(static_cast<NodeId>(node)); need != imprecise.end() && !refusals_[node])
      refusals_[node] = Refusal{Cause::precision, need->second};
    available[node] = graph.nodes[node].provider.empty() && !refusals_[node];
  }
  for (const Unit& unit : match_units(graph, available)) consider(unit, 0);
}

void Placement::consider(const Unit& unit, int group) {
  const auto takes_open_floats = [&](NodeId node) {
    return !sizes().folds(node) && std::ranges::any_of(graph_.nodes[node].inputs, [&](ValueId id) {
      return id != kAbsent && is_float(graph_.values[id].type) && !graph_.values[id].is_static();
    });
  };
  // No shape would help, so the user need not wait for a run to hear that.
  if (has_no_use_for_floats_ && std::ranges::any_of(unit.nodes, takes_open_floats))
    return refuse_unit(unit, refusal_of_floats(validator_.chip()));
  if (region_finder_.takes(unit)) return candidates_.push_back({unit, {}, kRegionGroup + region_finder_.stage(unit)});
  std::variant<Program, Refusal> outcome = lower_and_validate(graph_, unit, disabled_guards_, validator_);
  if (Program* fragment = std::get_if<Program>(&outcome)) {
    candidates_.push_back({unit, std::move(*fragment), group});
  } else if (is_pattern(unit)) {
    for (const Unit& part : unit.parts) consider(part, group);
  } else {
    const Refusal& refusal = std::get<Refusal>(outcome);
    refuse_unit(unit, refusal.cause == Cause::dynamic_shape ? region_finder_.explained(unit, refusal) : refusal);
  }
}

void Placement::refuse_unit(const Unit& unit, const Refusal& refusal) {
  const Refusal companion{Cause::island, "it quantises or dequantises for a node that is on the CPU"};
  for (const NodeId node : unit.nodes) {
    const bool converts = is_quantize(graph_.nodes[node]) || is_dequantize(graph_.nodes[node]);
    refusals_[node] = converts && node != unit.anchor ? companion : refusal;
    if (refusals_[node]->is_for_floats) refusals_[node]->remedy = remedy_for_floats_;
  }
}

void Placement::withdraw(Candidate& candidate, const Refusal& refusal) {
  candidate.is_withdrawn = true;
  refuse_unit(candidate.unit, refusal);
}

void Placement::dissolve(Candidate& candidate) {
  candidate.is_withdrawn = true;
  for (const Unit& part : candidate.unit.parts) consider(part, candidate.group);
}

void Placement::separate(const Candidates& members) {
  ++last_group_;
  for (Candidate* member : members) member->group = last_group_;
}

// `piece` is a connected part of a partition.
std::optional<Refusal> Placement::why_not_worthwhile(const Candidates& piece) const {
  const auto moves_data = [](const Candidate* member) {
    return std::ranges::all_of(member->fragment.ops, [](const Op& op) {
      return has_trait(op.type, kComputesNothing) || op.type == OpType::Quantize || op.type == OpType::Dequantize;
    });
  };
  const std::vector<NodeId> nodes = nodes_of(piece);
  const bool is_deferred_body = piece[0]->is_deferred() && !graph_.parent.empty();
  if (!allows_cpu_fallback_ || !(is_deferred_body || borders_other_nodes(graph_, nodes))) return std::nullopt;
  if (piece[0]->is_deferred()) {
    if (!region_finder_.computes_nothing(nodes)) return std::nullopt;
    return Refusal{Cause::island, "it only moves data or works out sizes, beside nodes that are on the CPU"};
  }
  if (std::ranges::all_of(piece, moves_data)) {
    return Refusal{Cause::island, "it only moves data to or from a node that is on the CPU"};
  }
  if (only_computes_sizes(graph_, nodes)) {
    return Refusal{Cause::island, "it only works out a few sizes for nodes that are on the CPU"};
  }
  return std::nullopt;
}

std::vector<Candidates> Placement::partitions() {
  Candidates live;
  for (Candidate& candidate : candidates_) {
    if (!candidate.is_withdrawn) live.push_back(&candidate);
  }
  std::ranges::sort(live, {}, [](const Candidate* candidate) { return candidate->unit.anchor; });
  std::vector<Claim> claims;
  for (const Candidate* candidate : live) claims.push_back({&candidate->unit, candidate->group});
  const auto members_of = [&](const ClaimSet& set) {
    Candidates members;
    for (const size_t claim : set) members.push_back(live[claim]);
    return members;
  };

  std::vector<Candidates> result;
  regions_.clear();
  for (const ClaimSet& set : partition(graph_, claims)) {
    const Candidates& all = (live[set[0]]->is_deferred() ? regions_ : result).emplace_back(members_of(set));
    if (escaping_values(graph_, nodes_of(all)).empty()) {
      for (Candidate* member : all) withdraw(*member, {Cause::unused, "nothing uses its result"});
      continue;
    }
    if (saves_graphs_ && !all[0]->is_deferred() && program_of(all).inputs.empty()) {
      for (Candidate* member : all)
        withdraw(*member,
                 {Cause::unsupported, "it works only on constants, and HTP cannot save a graph with no input"});
      continue;
    }
    for (const ClaimSet& piece : connected_pieces(graph_, claims, set)) {
      const Candidates members = members_of(piece);
      if (const std::optional<Refusal> refusal = why_not_worthwhile(members)) {
        for (Candidate* member : members) withdraw(*member, *refusal);
      }
    }
  }
  return std::ranges::any_of(live, &Candidate::is_withdrawn) ? partitions() : result;
}

std::vector<std::vector<NodeId>> Placement::regions() const {
  std::vector<std::vector<NodeId>> nodes;
  for (const Candidates& members : regions_) nodes.push_back(nodes_of(members));
  return nodes;
}

Program Placement::program_of(const Candidates& members) const {
  std::vector<const Program*> fragments;
  for (const Candidate* member : members) fragments.push_back(&member->fragment);
  const std::vector<NodeId> nodes = nodes_of(members);
  const std::set<std::string> wanted = escaping_values(graph_, nodes);
  Program program = link(fragments, [&](const std::string& name) { return wanted.contains(name); });
  for (const NodeId node : nodes) {
    for (const ValueId id : graph_.nodes[node].outputs) {
      if (id == kAbsent || !graph_.values[id].is_mask || !wanted.contains(graph_.values[id].name)) continue;
      const auto port = std::ranges::find(program.outputs, graph_.values[id].name, &Port::name);
      if (port != program.outputs.end()) port->is_mask = true;
    }
  }
  return program;
}

std::vector<Verdict> Placement::verdicts(const std::vector<Candidates>& partitions) const {
  std::vector<Verdict> all;
  for (size_t id = 0; id < graph_.nodes.size(); ++id) {
    all.push_back(verdict_for(graph_, graph_.nodes[id]));
    all.back().refusal = refusals_[id];
  }
  for (size_t index = 0; index < partitions.size(); ++index) {
    for (const Candidate* member : partitions[index]) {
      const Unit& unit = member->unit;
      for (const NodeId node : unit.nodes) {
        all[node].partition = index;
        if (unit.nodes.size() > 1) all[node].fusion = FusedInto{unit.op_type, unit.anchor};
      }
    }
  }
  for (size_t index = 0; index < regions_.size(); ++index) {
    for (const NodeId node : nodes_of(regions_[index])) all[node].region = index;
  }
  std::vector<Verdict> ours;
  for (size_t id = 0; id < all.size(); ++id) {
    if (graph_.nodes[id].provider.empty()) ours.push_back(std::move(all[id]));
  }
  return ours;
}

}  // namespace hexglass
