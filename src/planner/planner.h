#pragma once

#include "compiler/compilation.h"
#include "planner/build.h"
#include "planner/settings.h"

namespace hexglass {

// Compilations by the digest of their program. The host asks about a graph more than once.
using CompilationMemo = std::map<Digest, Compilation>;

// Decides where each node runs and compiles the partitions. One that the compiler rejects is narrowed to the guilty
// nodes, split around them and compiled again. The lines of such failures are left in the plan for the caller to log.
// `backend` is for the recipe's chip.
Build build_graph(const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const PlannerSettings& settings,
                  const Recipe& recipe, const Graph& graph, CompilationMemo& memo);

}  // namespace hexglass
