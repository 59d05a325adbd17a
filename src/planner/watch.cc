#include "planner/watch.h"

#include <algorithm>

#include "graph/op_kinds.h"
#include "graph/quantization.h"

namespace hexglass {
namespace {

// Of the nodes that an op stands for, the last that computes.
std::string telling_node(const Graph& graph, const Origin& origin) {
  const auto computes = [&](NodeId id) {
    const Node& node = graph.nodes[id];
    return !moves_elements(node) && !is_quantize(node) && !is_dequantize(node);
  };
  const auto found = std::find_if(origin.nodes.rbegin(), origin.nodes.rend(), computes);
  return origin.nodes.empty() ? "" : graph.nodes[found != origin.nodes.rend() ? *found : origin.nodes.back()].name;
}

}  // namespace

Watch watch_for(const Graph& graph, const std::vector<NodeId>& nodes, const Program& program) {
  std::map<std::string_view, std::string_view> node_names;
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    for (const auto* values : {&node.inputs, &node.implicit_inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        if (value != kAbsent) node_names.emplace(graph.values[value].name, node.name);
      }
    }
  }
  // Quantize and Dequantize have the range of float32, and so has a Cast from an integer.
  std::vector<bool> meets_halves(program.tensors.size());
  for (const Op& op : program.ops) {
    if (op.type == OpType::Quantize || op.type == OpType::Dequantize) continue;
    for (const auto* tensors : {&op.inputs, &op.outputs}) {
      const bool is_exact = op.type == OpType::Cast && !is_float(program.tensors[op.inputs[0]].type) &&
                            program.tensors[op.outputs[0]].type == ElementType::float32;
      for (const TensorId id : *tensors)
        meets_halves[id] = meets_halves[id] || (!is_exact && is_float(program.tensors[id].type));
    }
  }
  const auto edges_of = [&](const std::vector<Port>& ports) {
    std::vector<Watch::Edge> edges;
    for (const Port& port : ports) {
      if (meets_halves[port.tensor] && port.name != kSentinelPort)
        edges.push_back({port.name, std::string(node_names[port.name]), port.is_mask});
    }
    return edges;
  };
  Watch watch{
      edges_of(program.inputs), edges_of(program.outputs), {}, program.may_overflow, integer_proof_for(graph, nodes)};
  for (const Sentinel& sentinel : program.sentinels)
    watch.sentinels.push_back({sentinel.kind, sentinel.count, telling_node(graph, sentinel.origin)});
  return watch;
}

}  // namespace hexglass
