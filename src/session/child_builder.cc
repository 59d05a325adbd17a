#include "session/child_builder.h"

#include "lower/custom.h"

namespace hexglass {

Build ChildBuilder::build(const Log& log, HostGraph& source) {
  session_->graph_files.write_input_graph(link_->name, source.graph);
  assign_package_ops(source.graph, session_->backend->package_ops());
  PlannerSettings settings = session_->options.planner;
  // The parent has placed the op types, and the edges of a Piece are not the model's.
  settings.cpu_op_types.clear();
  settings.offloads_io_quantization = false;
  settings.makes_regions = false;
  return build_with(log, settings, link_->recipe, source.graph);
}

}  // namespace hexglass
