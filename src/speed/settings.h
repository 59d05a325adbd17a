#pragma once

#include <set>
#include <string>

namespace hexglass {

struct SpeedSettings {
  // Names from speed_rewrites().
  std::set<std::string> disabled;
  // For these two, 0 leaves the choice to the rewrite.
  int heads_per_group = 0;
  int rows = 0;
};

}  // namespace hexglass
