#pragma once

#include <deque>
#include <set>

#include "graph/partition.h"
#include "planner/region_finder.h"
#include "planner/settings.h"

namespace hexglass {

// Regions come after all partitions that can run before them. Their groups are this plus their stage.
constexpr int kRegionGroup = 1 << 30;

// A unit that the backend has accepted, or that is deferred to a region and has no fragment.
struct Candidate {
  Unit unit;
  Program fragment;
  int group = 0;
  bool is_withdrawn = false;

  bool is_deferred() const { return group >= kRegionGroup; }
};
// In topological order.
using Candidates = std::vector<Candidate*>;

// Where each node of a graph is to run, while that can still change.
class Placement {
 public:
  // Matches, lowers and validates every node that no other provider has.
  Placement(const Graph& graph, const PlannerSettings& settings, const Recipe& recipe, const qnn::Validator& validator);

  // Joins the candidates into partitions, after withdrawing those that would only cost time on the NPU.
  std::vector<Candidates> partitions();
  // The nodes of the regions that go with what partitions() last gave.
  std::vector<std::vector<NodeId>> regions() const;
  const Sizes& sizes() const { return region_finder_.sizes(); }
  // The members' fragments as one program, whose outputs are the values that the rest of the graph needs.
  Program program_of(const Candidates& members) const;

  void withdraw(Candidate& candidate, const Refusal& refusal);
  // Replaces a unit by its parts.
  void dissolve(Candidate& candidate);
  // From now on, these share no partition with any others.
  void separate(const Candidates& members);

  // `partitions` must be what partitions() last gave.
  std::vector<Verdict> verdicts(const std::vector<Candidates>& partitions) const;

 private:
  void consider(const Unit& unit, int group);
  void refuse_unit(const Unit& unit, const Refusal& refusal);
  std::optional<Refusal> why_not_worthwhile(const Candidates& piece) const;

  const Graph& graph_;
  const qnn::Validator& validator_;
  bool allows_cpu_fallback_, saves_graphs_;
  GuardIds disabled_guards_;
  RegionFinder region_finder_;
  std::deque<Candidate> candidates_;
  std::vector<Candidates> regions_;
  std::vector<std::optional<Refusal>> refusals_;
  int last_group_ = 0;
  // For a chip without floats. With no quantised activation, no float can become an integer there.
  std::string remedy_for_floats_;
  bool has_no_use_for_floats_ = false;
};

// Sorted.
std::vector<NodeId> nodes_of(const Candidates& members);

// The names of the values that `nodes` (sorted) compute and that the rest of the graph needs.
std::set<std::string> escaping_values(const Graph& graph, const std::vector<NodeId>& nodes);

}  // namespace hexglass
