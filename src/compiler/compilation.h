#pragma once

#include "compiler/settings.h"

namespace hexglass {

// The outcome of compiling one program: a graph or a failure. A program with no output has neither.
struct Compilation {
  std::shared_ptr<qnn::CompiledGraph> graph;
  std::optional<qnn::CallFailed> failure;
  std::optional<qnn::Estimate> estimate;
  // The graph's context, if the settings export it.
  Bytes binary;
  double seconds = 0, weights_seconds = 0;
  bool is_from_cache = false;
};

// In a context of its own, so that a graph that fails spoils no other. A trial only asks whether it fails.
Compilation compile_program(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                            const CompilerSettings& settings, const Program& program, bool is_trial = false);

}  // namespace hexglass
