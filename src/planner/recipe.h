#pragma once

#include "passes/settings.h"
#include "program/guards.h"
#include "qnn/chips.h"

namespace hexglass {

struct Target {
  qnn::Chip chip{};
  int vtcm_mb = 0;
};

// The choices that may differ between two builds of the same nodes. Plain data, so that it can be varied and kept.
struct Recipe {
  Target target;
  // The compiler's effort; 0 is its own default.
  int optimization_mode = 0;
  SpeedSettings speed;
  GuardIds disabled_guards;
  std::vector<std::string> cpu_nodes;
  // Those that a repair has found wrong on the NPU.
  std::vector<std::string> repaired_nodes;
  // How many bits of range the tensors get that may outgrow FP16, beyond those that cost nothing.
  int headroom = 0;
};

}  // namespace hexglass
