#pragma once

#include "compiler/settings.h"

namespace hexglass {

struct NamedProgram {
  std::string name;
  const Program* program;
  int optimization_mode;
};

struct Compilation {
  // One for each program, up to the one that failed.
  std::vector<std::shared_ptr<qnn::CompiledGraph>> graphs;
  std::optional<qnn::CallFailed> failure;
  // Of the last graph.
  std::optional<qnn::Estimate> estimate;
  // The whole context, where it was asked for.
  Bytes binary;
  double seconds = 0, weights_seconds = 0;
  bool is_from_cache = false;
};

// The one way from programs to graphs and their binary: for sessions, the cache and precompiled models. A failure
// spoils the context.
Compilation compile_into(const Log& log, const std::shared_ptr<qnn::Context>& context, qnn::GraphOptions options,
                         const std::vector<NamedProgram>& programs, bool makes_binary);

// One program, from the cache or in a context of its own. With no output it needs no graph. A trial only asks whether
// it fails.
Compilation compile_alone(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                          const CompilerSettings& settings, const Program& program, bool is_trial = false);

}  // namespace hexglass
