// Which nodes wait for a run to give their shapes.
#pragma once

#include "graph/region.h"
#include "graph/unit.h"
#include "planner/plan.h"

namespace hexglass {

class RegionFinder {
 public:
  RegionFinder(const Graph& graph, bool is_allowed);

  const Sizes& sizes() const { return sizes_; }
  // Whether the unit goes into a region. Ask in topological order, since what follows a region joins it.
  bool takes(const Unit& unit);
  // Of a deferred unit. What reads a result whose shape may be misinferred is in a later stage, and so in another
  // region, which sees the real shape.
  int stage(const Unit& unit) const;
  // Whether the nodes only move data or work out sizes, however they would be lowered.
  bool computes_nothing(const std::vector<NodeId>& nodes) const;
  // `refusal`, which is for a shape that is not fixed, with the reason why no region helps.
  Refusal explained(const Unit& unit, Refusal refusal) const;

 private:
  bool fits_a_region(NodeId node) const;
  bool waits(const Unit& unit) const;

  const Graph& graph_;
  bool is_allowed_;
  Sizes sizes_;
  std::vector<bool> is_deferred_;
  // By node: the earliest stage of its readers.
  std::vector<int> next_stages_;
};

}  // namespace hexglass
