// Rewrites that keep a program's results, to within rounding, and lower the compiler's estimate of its cycles.
#pragma once

#include "rewrite/pass.h"
#include "speed/settings.h"

namespace hexglass {

// It changes no op, but has a name like the others.
constexpr const char* kHigherEffort = "higher_effort";

struct SpeedRewrite {
  const char* name;
  // For docs/rewrites.md.
  const char *effect, *conditions;
};

// In the order in which they run.
std::vector<SpeedRewrite> speed_rewrites();

// These give the names of the rewrites that changed something.
std::vector<std::string> speed_up(Program& program, const Accepts& accepts, const SpeedSettings& settings);
// For a finished program.
std::vector<std::string> shrink(Program& program, const Accepts& accepts, const SpeedSettings& settings);

// Whether the program has enough work to repay the time of the compiler's mode 3.
bool repays_higher_effort(const Program& program);

}  // namespace hexglass
