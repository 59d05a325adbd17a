#pragma once

#include "compiler/compilation.h"
#include "compiler/plan.h"
#include "graph/graph.h"

namespace hexglass {

// Compilations by the digest of their program. The host asks about a graph more than once.
using CompilationMemo = std::map<Digest, Compilation>;

// Decides where each node runs and compiles the partitions. One that the compiler rejects is narrowed to the guilty
// nodes, split around them and compiled again. The lines of such failures are left in the plan for the caller to log.
Plan compile_graph(const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const CompilerSettings& settings,
                   const Graph& graph, CompilationMemo& memo);

}  // namespace hexglass
