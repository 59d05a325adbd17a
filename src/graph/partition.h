#pragma once

#include "graph/unit.h"

namespace hexglass {

// A unit that the NPU accepts. Units of different groups never share a partition.
struct Claim {
  const Unit* unit;
  int group = 0;
};

// Indices into the list of claims, in ascending order.
using ClaimSet = std::vector<size_t>;

// The fewest partitions such that the graph, with each partition contracted to one node, has no cycle.
std::vector<ClaimSet> partition(const Graph& graph, const std::vector<Claim>& claims);

// The pieces of `members` that no edge joins.
std::vector<ClaimSet> connected_pieces(const Graph& graph, const std::vector<Claim>& claims, const ClaimSet& members);

}  // namespace hexglass
