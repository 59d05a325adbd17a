#pragma once

#include "compiler/plan.h"
#include "compiler/settings.h"
#include "graph/graph.h"

namespace hexglass {

// The outcome of compiling one program: a graph or a failure.
struct Compilation {
  std::shared_ptr<qnn::CompiledGraph> graph;
  std::optional<qnn::CallFailed> failure;
  double seconds = 0;
};

// Compilations by the digest of their program. The host asks about a graph more than once.
using CompilationMemo = std::map<Digest, Compilation>;

// Decides where each node runs and compiles the partitions. One that the compiler rejects is narrowed to the guilty
// nodes, split around them and compiled again. The lines of such failures are left in the plan for the caller to log.
Plan compile_graph(const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const CompilerSettings& settings,
                   const Graph& graph, CompilationMemo& memo);

}  // namespace hexglass
