#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "qnn/compiled_graph.h"

namespace hexglass {

struct CompilerSettings {
  qnn::GraphOptions graph;
  std::vector<std::string> cpu_nodes;
  bool allows_cpu_fallback = true;
  bool offloads_io_quantization = true;
  // How long the search for the nodes behind failed compiles may take, for one graph.
  double blame_seconds = 120;
  // The values of a node that are to be visible from outside; unset if there are never any.
  std::function<std::vector<ValueId>(const Node&)> values_to_tap;
};

}  // namespace hexglass
