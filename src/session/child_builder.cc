#include "session/child_builder.h"

#include "graph/masks.h"
#include "lower/custom.h"

namespace hexglass {

Build ChildBuilder::build(const Log& log, HostGraph& source) {
  if (has_context_nodes(source.graph)) return load(log, source.graph, {});
  if (!is_trial()) session_->graph_files.write_input_graph(link_->name, source.graph);
  mark_masks(source.graph, link_->mask_outputs);
  assign_package_ops(source.graph, session_->backend->package_ops());
  PlannerSettings settings = session_->options.planner;
  // The parent has placed the op types, and the edges of a Piece are not the model's.
  settings.cpu_op_types.clear();
  settings.offloads_io_quantization = false;
  settings.makes_regions = false;
  settings.places_for_precision = false;
  if (is_trial()) {
    settings.compiler.cache = {};
    settings.values_to_tap = nullptr;
  }
  return build_with(log, settings, link_->recipe, source.graph);
}

}  // namespace hexglass
