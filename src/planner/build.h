#pragma once

#include "graph/region.h"
#include "planner/plan.h"

namespace hexglass {

// See taps.h.
struct TappedStage {
  std::vector<NodeId> nodes;
  // Null if nothing is wanted from these nodes.
  std::shared_ptr<qnn::CompiledGraph> graph;
};

// What a Partition of a plan was compiled to.
struct CompiledPartition {
  // Null if all outputs are empty.
  std::shared_ptr<qnn::CompiledGraph> graph;
  // These two are there only as the settings ask.
  Bytes binary;
  std::shared_ptr<const Program> program;
  // Empty unless values inside the partition are tapped.
  std::vector<TappedStage> tapped_copy;
};

// A partition, for those who need both its plan and its graph.
struct BuiltPartition {
  const Partition& plan;
  const CompiledPartition& compiled;
};

// A plan, and what it takes to run it.
struct Build {
  Plan plan;
  // In the order of the plan's partitions and regions.
  std::vector<CompiledPartition> compiled;
  std::vector<Region> regions;
};

}  // namespace hexglass
