#pragma once

#include "graph/pattern.h"

namespace hexglass {

// An operator that exporters spell out in several nodes.
struct Fusion {
  pattern::Pattern root;
  // The one node that does the work of a match, without name and outputs; nothing if the match only looks like it.
  std::function<std::optional<Node>(const pattern::Match&)> fuse;
};

// In the order in which they are tried.
std::vector<Fusion> all_fusions();
// The part of them that are norms and reductions.
std::vector<Fusion> norm_fusions();

}  // namespace hexglass
