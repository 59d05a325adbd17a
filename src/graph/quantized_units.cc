#include "graph/quantized_units.h"

#include <algorithm>

#include "graph/quantization.h"

namespace hexglass {
namespace {

// The one node that reads `value`, if nothing else needs it.
NodeId sole_consumer(const Graph& graph, ValueId value) {
  const GraphValue& info = graph.values[value];
  const std::vector<NodeId>& readers = info.consumers;
  return !info.is_graph_output && !readers.empty() && readers.front() == readers.back() ? readers.front() : kAbsent;
}

bool is_op(const Graph& graph, NodeId node, std::string_view op_type) {
  return node != kAbsent && graph.nodes[node].domain.empty() && graph.nodes[node].op_type == op_type;
}

ValueId other_operand(const Node& node, ValueId value) {
  return node.input(0) == value ? node.input(1) : node.input(0);
}

// product -> Cast -> Mul by (input's scale * weights' scale). Adds it to `unit` as one step.
bool add_scaled_product(const Graph& graph, const Node& quantize, NodeId product_id, Unit& unit) {
  const Node& product = graph.nodes[product_id];
  const auto is_constant = [&](ValueId id) { return id != kAbsent && graph.values[id].constant; };
  if (!(is_op(graph, product_id, "MatMulInteger") || is_op(graph, product_id, "ConvInteger")) ||
      product.input(0) != quantize.output(0) || product.input(2) != quantize.output(2) ||
      !is_constant(product.input(1)) || (product.input(3) != kAbsent && !is_constant(product.input(3)))) {
    return false;
  }
  const NodeId cast = sole_consumer(graph, product.output(0));
  const NodeId scaling = is_op(graph, cast, "Cast") ? sole_consumer(graph, graph.nodes[cast].output(0)) : kAbsent;
  if (!is_op(graph, scaling, "Mul")) return false;
  const NodeId scales = graph.values[other_operand(graph.nodes[scaling], graph.nodes[cast].output(0))].producer;
  if (!is_op(graph, scales, "Mul") || std::ranges::count(graph.nodes[scales].inputs, quantize.output(1)) != 1)
    return false;
  const ValueId weight_scale = other_operand(graph.nodes[scales], quantize.output(1));
  if (!is_constant(weight_scale)) return false;
  // A convolution takes its window from the shape of its result, so the scales must not add to that.
  const std::optional<Shape>& shape = graph.values[product.output(0)].shape;
  if (product.op_type == "ConvInteger" && shape != graph.values[graph.nodes[scaling].output(0)].shape) return false;

  Node step = product;
  step.domain = kInternalDomain;
  step.inputs = {quantize.input(0), product.input(1), weight_scale, product.input(3)};
  step.outputs = graph.nodes[scaling].outputs;
  unit.steps.push_back(step);
  unit.nodes.insert(unit.nodes.end(), {product_id, cast, scales, scaling});
  unit.op_type = product.op_type == "ConvInteger" ? "Conv" : "MatMul";
  return true;
}

class Joiner {
 public:
  Joiner(const Graph& graph, std::vector<Unit> units) : graph_(graph) {
    for (Unit& unit : units) units_.emplace(unit.anchor, std::move(unit));
  }

  std::vector<Unit> run() && {
    // A Dequantize is a core only where no op wants it: straight before a Quantize.
    for (const bool dequantize_is_core : {false, true}) {
      for (NodeId node = 0; node < std::ssize(graph_.nodes); ++node) {
        const Node& core = graph_.nodes[node];
        if (units_.contains(node) && !is_quantize(core) && is_dequantize(core) == dequantize_is_core) join_around(node);
      }
    }
    std::vector<Unit> result;
    for (auto& entry : units_) result.push_back(std::move(entry.second));
    return result;
  }

 private:
  bool is_free(NodeId node) const { return units_.contains(node) && units_.at(node).parts.empty(); }
  bool is_live_float(ValueId id) const {
    return id != kAbsent && is_float(graph_.values[id].type) && !graph_.values[id].constant;
  }

  std::optional<std::vector<NodeId>> nodes_before(const Unit& core) const {
    std::vector<NodeId> before;
    for (const ValueId input : core.steps[0].inputs) {
      if (!is_live_float(input)) continue;
      const NodeId source = graph_.values[input].producer;
      if (!is_free(source) || !is_dequantize(graph_.nodes[source]) || graph_.escapes(input, core.nodes))
        return std::nullopt;
      if (std::ranges::count(before, source) == 0) before.push_back(source);
    }
    return before;
  }

  std::optional<std::vector<NodeId>> nodes_after(const Unit& core) const {
    std::vector<NodeId> after;
    // Nodes after the core must not wait for anything else, or joining them could close a cycle.
    const auto follows = [&](NodeId node, ValueId value) {
      const auto is_known = [&](ValueId id) { return id == kAbsent || graph_.values[id].constant; };
      return is_free(node) && graph_.nodes[node].input(0) == value &&
             std::ranges::all_of(std::span(graph_.nodes[node].inputs).subspan(1), is_known);
    };
    for (ValueId value : core.steps[0].outputs) {
      if (!is_live_float(value) || !graph_.values[value].is_used()) continue;
      NodeId next = sole_consumer(graph_, value);
      if ((is_op(graph_, next, "Relu") || is_op(graph_, next, "Clip")) && follows(next, value)) {
        after.push_back(next);
        value = graph_.nodes[next].output(0);
        next = sole_consumer(graph_, value);
      }
      if (!follows(next, value) || !is_quantize(graph_.nodes[next])) return std::nullopt;
      after.push_back(next);
    }
    return after;
  }

  void join_around(NodeId anchor) {
    const Unit& core = units_.at(anchor);
    if (core.steps.size() != 1) return;
    const std::optional<std::vector<NodeId>> before = nodes_before(core), after = nodes_after(core);
    if (!before || !after || (before->empty() && after->empty())) return;

    Unit joined{.anchor = anchor, .op_type = core.op_type};
    std::vector<NodeId> order = *before;
    order.push_back(anchor);
    order.insert(order.end(), after->begin(), after->end());
    for (const NodeId member : order) {
      const Unit& part = joined.parts.emplace_back(std::move(units_.extract(member).mapped()));
      joined.nodes.insert(joined.nodes.end(), part.nodes.begin(), part.nodes.end());
      joined.steps.insert(joined.steps.end(), part.steps.begin(), part.steps.end());
    }
    std::ranges::sort(joined.nodes);
    units_.emplace(anchor, std::move(joined));
  }

  const Graph& graph_;
  std::map<NodeId, Unit> units_;
};

}  // namespace

std::optional<Unit> dynamically_quantized_unit(const Graph& graph, NodeId node, const std::vector<bool>& available) {
  if (!is_op(graph, node, "DynamicQuantizeLinear")) return std::nullopt;
  const Node& quantize = graph.nodes[node];
  Unit unit{.nodes = {node}, .anchor = node};
  for (const NodeId product : graph.values[quantize.output(0)].consumers) {
    if (!add_scaled_product(graph, quantize, product, unit)) return std::nullopt;
  }
  std::ranges::sort(unit.nodes);
  unit.nodes.erase(std::unique(unit.nodes.begin(), unit.nodes.end()), unit.nodes.end());
  for (const NodeId member : unit.nodes) {
    for (const ValueId output : graph.nodes[member].outputs) {
      const bool is_result =
          std::ranges::any_of(unit.steps, [&](const Node& step) { return step.output(0) == output; });
      if (!available[member] || (output != kAbsent && !is_result && graph.escapes(output, unit.nodes)))
        return std::nullopt;
    }
    unit.parts.push_back(single_unit(graph, member));
  }
  return unit.steps.empty() ? std::nullopt : std::optional(unit);
}

std::vector<Unit> join_quantized_units(const Graph& graph, std::vector<Unit> units) {
  return Joiner(graph, std::move(units)).run();
}

}  // namespace hexglass
