#pragma once

#include <functional>
#include <set>

#include "compiler/settings.h"
#include "graph/graph.h"
#include "passes/settings.h"

namespace hexglass {

// What holds for every build in a session, whatever its Recipe.
struct PlannerSettings {
  CompilerSettings compiler;
  PassSettings passes;
  std::set<std::string> cpu_op_types;
  bool allows_cpu_fallback = true;
  // Work that needs float32 goes to the CPU, if that may take any.
  bool places_for_precision = true;
  // Nodes without fixed shapes go into regions.
  bool makes_regions = false;
  bool offloads_io_quantization = true;
  bool is_export_closed = false;
  // CompiledPartition::program is wanted, however many partitions there are.
  bool keeps_programs = false;
  // A partition with unpriced ops is compiled once more, with stand-ins for them.
  bool prices_stand_ins = false;
  // For compiling partitions side by side; 0 chooses.
  int threads = 0;
  // How long the search for the nodes behind failed compiles may take, for one graph.
  double blame_seconds = 120;
  // The values of a node that are to be visible from outside; unset if there are never any.
  std::function<std::vector<ValueId>(const Node&)> values_to_tap;
};

}  // namespace hexglass
