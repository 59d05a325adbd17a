#include "graph/kv_caches.h"

#include <algorithm>

#include "graph/op_kinds.h"

namespace hexglass {
namespace {

// The value of which `id` is an extent.
ValueId measured_by(const Graph& graph, ValueId id) {
  while (id != kAbsent && graph.values[id].producer != kAbsent) {
    const Node& node = graph.nodes[graph.values[id].producer];
    if (node.op_type == "Shape") return node.input(0);
    if (!is_any_of(node, {"Cast", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"})) break;
    id = node.input(0);
  }
  return kAbsent;
}

bool is_input_of_rank(const Region& region, ValueId id, size_t rank) {
  const auto input = std::ranges::find(region.inputs, id, &Region::Input::value);
  if (input == region.inputs.end() || input->role != Region::Role::data) return false;
  const std::optional<Shape>& shape = region.graph.values[id].shape;
  return shape && shape->size() == rank;
}

}  // namespace

std::optional<KvCaches> find_kv_caches(const Region& region) {
  constexpr size_t kPastKey = 3, kTotalLength = 6, kBias = 10;
  const Graph& graph = region.graph;
  std::optional<KvCaches> caches;
  for (const Node& node : graph.nodes) {
    if (node.op_type != "GroupQueryAttention") continue;
    const ValueId mask = measured_by(graph, node.input(kTotalLength));
    if (!is_input_of_rank(region, mask, 2) || node.input(kBias) != kAbsent) return std::nullopt;
    if (!caches) caches = KvCaches{graph.values[mask].name};
    if (caches->mask != graph.values[mask].name) return std::nullopt;
    for (size_t kind = 0; kind < 2; ++kind) {
      const ValueId past = node.input(kPastKey + kind), present = node.output(1 + kind);
      if (!is_input_of_rank(region, past, 4) || graph.values[past].consumers.size() > 1 || present == kAbsent ||
          !graph.values[present].is_graph_output || !graph.values[present].consumers.empty())
        return std::nullopt;
      caches->pasts.push_back(graph.values[past].name);
      caches->presents.push_back(graph.values[present].name);
      for (const std::optional<Shape>& shape : {graph.values[past].shape, shape_to_declare(region, present)}) {
        if (shape && (*shape)[kCacheAxis] >= 0) caches->fixed_length = (*shape)[kCacheAxis];
      }
    }
  }
  return caches;
}

}  // namespace hexglass
