#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "qnn/compiled_graph.h"
#include "rewrite/rewrite.h"
#include "speed/settings.h"

namespace hexglass {

struct CacheSettings {
  // Empty for no cache.
  std::filesystem::path folder;
  uint64_t most_bytes = uint64_t{4096} << 20;
};

struct CompilerSettings {
  qnn::GraphOptions graph;
  qnn::ContextOptions context;
  RewriteSettings rewrites;
  SpeedSettings speed;
  GuardIds disabled_guards;
  CacheSettings cache;
  std::vector<std::string> cpu_nodes;
  std::set<std::string> cpu_op_types;
  bool allows_cpu_fallback = true;
  // Nodes without fixed shapes go into regions.
  bool defers = false;
  bool offloads_io_quantization = true;
  // Each graph is saved and loaded again before it runs.
  bool reloads = false;
  // The partitions go into a precompiled model.
  bool exports = false;
  // Other programs may run what is compiled, and expect ONNX's types at its edges.
  bool keeps_port_types = false;
  bool is_export_closed = false;
  // Partition::program is wanted, however many partitions there are.
  bool keeps_programs = false;
  // For compiling partitions side by side; 0 chooses.
  int threads = 0;
  // How long the search for the nodes behind failed compiles may take, for one graph.
  double blame_seconds = 120;
  // The values of a node that are to be visible from outside; unset if there are never any.
  std::function<std::vector<ValueId>(const Node&)> values_to_tap;
};

}  // namespace hexglass
