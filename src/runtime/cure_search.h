// Looks for a Recipe with which one sample comes out right.
#pragma once

#include <functional>

#include "planner/plan.h"
#include "planner/status.h"
#include "runtime/findings.h"

namespace hexglass {

struct TrialOutcome {
  bool is_right = false;
  // Empty if the Recipe could not be built.
  Plan plan;
};

struct CureSearch {
  // Builds a Recipe, and runs the sample on it.
  std::function<TrialOutcome(const Recipe&)> trial;
  std::function<bool()> has_time;
  bool may_use_cpu = true;
};

// The cheapest first: more range, fewer rewrites, and then the fewest nodes on the CPU. It ends after a number of
// trials that the number of nodes bounds, or with the best so far when the time is up. The record lacks its message.
RepairRecord find_cure(const Recipe& recipe, const Alarm& alarm, const CureSearch& search);

Recipe with_cure(Recipe recipe, const RepairRecord& repair);

// Completes "Cure: ".
std::string describe_cure(const RepairRecord& repair);

}  // namespace hexglass
