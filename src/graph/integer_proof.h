// HTP computes int64 in 32 bits. Intervals show for each run whether that was enough.
#pragma once

#include "graph/graph.h"

namespace hexglass {

// Plain data, so that a precompiled model can keep it.
struct IntegerProof {
  struct Interval {
    double low = 0, high = 0;
  };
  // The numbers are stored in precompiled models.
  enum class Rule {
    input = 0,
    known = 1,
    any_of = 2,
    sum = 3,
    difference = 4,
    product = 5,
    least = 6,
    greatest = 7,
    size_of = 8,
    power = 9,
    shift = 10
  };
  struct Step {
    Rule rule = Rule::known;
    // Earlier steps.
    std::vector<size_t> operands;
    Interval known;
    // Of an input, or of a node whose result must fit; else empty.
    std::string name;
  };

  // Empty if no result can grow.
  std::vector<Step> steps;

  // The first node whose result may not fit, for inputs in these intervals.
  std::optional<std::string> doubtful_node(const std::function<Interval(const std::string&)>& interval_of) const;
};

// `nodes` are sorted.
IntegerProof integer_proof_for(const Graph& graph, const std::vector<NodeId>& nodes);

}  // namespace hexglass
