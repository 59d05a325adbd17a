// What the host looks at in every run of a partition.
#pragma once

#include "graph/integer_proof.h"
#include "program/program.h"

namespace hexglass {

// Plain data, so that a precompiled model can keep it.
struct Watch {
  // A float input or output.
  struct Edge {
    std::string name;
    // The node that reads or gives it.
    std::string node;
    bool is_mask = false;
  };
  struct Spot {
    Sentinel::Kind kind = Sentinel::Kind::overflow;
    int64_t count = 0;
    std::string node;
  };

  std::vector<Edge> inputs, outputs;
  std::vector<Spot> sentinels;
  // See Program.
  bool may_overflow = false;
  IntegerProof integers;
};

// Of the program that `nodes` (sorted) have become.
Watch watch_for(const Graph& graph, const std::vector<NodeId>& nodes, const Program& program);

}  // namespace hexglass
