// Taps can change what the compiler fuses, so they go into a copy of a partition and never into the partition itself.
// The copy is a chain of stages, so that only one stage's taps are in memory at a time, and no weight is held twice
// within it.
#pragma once

#include <set>

#include "planner/placement.h"

namespace hexglass {

// The values that `members` compute and that someone wants to see.
std::set<std::string> taps_within(const Graph& graph, const Candidates& members, const PlannerSettings& settings);

// Cuts `members` into runs whose taps stay within the bound of one stage.
std::vector<Candidates> tapped_stages(const Graph& graph, const Candidates& members, const std::set<std::string>& taps);

// The stage as a program that also gives the taps. A value inside a fused pattern is computed on the side, by the
// pattern's own nodes, while the fused op still feeds what follows.
Program tapped_program(const Graph& graph, const Candidates& stage, const std::set<std::string>& taps,
                       const qnn::Validator& validator);

}  // namespace hexglass
