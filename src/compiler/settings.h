#pragma once

#include <string>
#include <vector>

#include "qnn/compiled_graph.h"

namespace hexglass {

struct CompilerSettings {
  qnn::GraphOptions graph;
  std::vector<std::string> cpu_nodes;
  bool allows_cpu_fallback = true;
  // How long the search for the nodes behind failed compiles may take, for one graph.
  double blame_seconds = 120;
};

}  // namespace hexglass
