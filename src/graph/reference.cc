#include "graph/reference.h"

#include <algorithm>
#include <set>

#include "graph/op_kinds.h"
#include "graph/quantization.h"
#include "graph/quantized_units.h"

namespace hexglass {
namespace {

// Adds the nodes that stand for one other.
class Spelling {
 public:
  Spelling(Graph& graph, const Node& original, ElementType type) : graph_(graph), original_(original), type_(type) {}

  ValueId add(const char* op_type, std::vector<ValueId> inputs, std::map<std::string, Attribute> attributes = {}) {
    const std::string name =
        graph_.values[original_.output(0)].name + "/hexglass:" + std::to_string(graph_.nodes.size());
    graph_.values.push_back({.name = name, .type = type_});
    const auto result = static_cast<ValueId>(graph_.values.size() - 1);
    graph_.add({.name = name,
                .op_type = op_type,
                .inputs = std::move(inputs),
                .outputs = {result},
                .attributes = std::move(attributes)});
    return result;
  }

  // One of the original's inputs less another, its zero point, which may be absent.
  ValueId centred(size_t input, size_t zero_point) {
    const auto widened = [&](ValueId id) { return add("Cast", {id}, {{"to", static_cast<int64_t>(type_)}}); };
    const ValueId wide = widened(original_.input(input));
    return original_.input(zero_point) == kAbsent ? wide : add("Sub", {wide, widened(original_.input(zero_point))});
  }

  // One of the original's inputs of int8, or zero if it is absent, plus 128.
  ValueId made_unsigned(size_t input) {
    const auto cast = [&](ValueId id, ElementType type) {
      return add("Cast", {id}, {{"to", static_cast<int64_t>(type)}});
    };
    const ValueId offset = add("Constant", {}, {{"value", Constant::filled({type_, {}}, 128)}}),
                  id = original_.input(input);
    const ValueId result = cast(id == kAbsent ? offset : add("Add", {cast(id, type_), offset}), ElementType::uint8);
    graph_.values[result].type = ElementType::uint8;
    return result;
  }

  void finish(const char* op_type, std::vector<ValueId> inputs) {
    graph_.add({.name = original_.name, .op_type = op_type, .inputs = std::move(inputs), .outputs = original_.outputs});
  }

 private:
  Graph& graph_;
  const Node& original_;
  ElementType type_;
};

// `step` has the float input, the weights, their scale and their zero point.
void add_unrounded_product(Graph& graph, const Node& step) {
  Spelling spelling(graph, step, ElementType::float32);
  const ValueId weights = spelling.centred(1, 3);
  const ValueId product =
      spelling.add(step.op_type == "ConvInteger" ? "Conv" : "MatMul", {step.input(0), weights}, step.attributes);
  spelling.finish("Mul", {product, step.input(2)});
}

// On x86 without VNNI the CPU's sums of signed by unsigned bytes saturate, and its option against that covers only the
// weights of matrices.
Graph with_exact_byte_products(const Region& region, const Graph& source) {
  Graph graph{.values = source.values, .opsets = source.opsets};
  for (GraphValue& value : graph.values) value.consumers.clear();
  for (const Node& original : source.nodes) {
    const auto input = std::ranges::find(region.inputs, original.input(1), &Region::Input::value);
    const bool has_weights = input != region.inputs.end() && input->role == Region::Role::weight;
    const bool may_saturate =
        original.op_type == "ConvInteger" || (original.op_type == "MatMulInteger" && !has_weights);
    Node node = original;
    for (size_t operand = 0; may_saturate && operand < 2; ++operand) {
      if (source.values[node.input(operand)].type != ElementType::int8) continue;
      Spelling spelling(graph, original, ElementType::int64);
      node.inputs.resize(4, kAbsent);
      for (const size_t index : {operand, operand + 2}) node.inputs[index] = spelling.made_unsigned(index);
    }
    graph.add(std::move(node));
  }
  return graph;
}

Graph without_dynamic_rounding(const Region& region) {
  const auto rounds = [](const Node& node) { return node.op_type == "DynamicQuantizeLinear"; };
  if (std::ranges::none_of(region.graph.nodes, rounds)) return region.graph;
  // The pattern asks only whether its weights are constant.
  Graph known = region.graph;
  for (const auto& [id, role] : region.inputs) {
    if (role == Region::Role::weight) known.values[id].constant = Constant::filled({ElementType::float32, {}}, 0);
  }
  Graph graph{.values = region.graph.values, .opsets = region.graph.opsets};
  for (GraphValue& value : graph.values) value.consumers.clear();
  std::vector<bool> remains(known.nodes.size(), true);
  for (NodeId id = 0; id < std::ssize(known.nodes); ++id) {
    if (const std::optional<Unit> unit = dynamically_quantized_unit(known, id, remains)) {
      for (const NodeId member : unit->nodes) remains[member] = false;
      for (const Node& step : unit->steps) add_unrounded_product(graph, step);
    }
    if (remains[id]) graph.add(known.nodes[id]);
  }
  return graph;
}

// Follows each value's history through a graph.
class HistoryTracer {
 public:
  explicit HistoryTracer(Reference& reference)
      : reference_(reference), graph_(reference.region.graph), histories_(graph_.values.size()) {
    for (const auto& [id, role] : reference.region.inputs) histories_[id].is_live = role != Region::Role::weight;
    for (const Node& node : graph_.nodes) trace(node);
  }

  OutputTraits traits_of(ValueId id) const {
    const History& history = histories_[id];
    OutputTraits traits{
        {history.decisions.begin(), history.decisions.end()}, history.is_spread, history.is_quantized, history.step};
    const GraphValue& value = graph_.values[id];
    if (history.step > 0 && is_small_integer(value.type))
      traits.zero_point = value.encoding ? static_cast<double>(value.encoding->zero_point()) : 0;
    return traits;
  }

 private:
  struct History {
    bool is_live = false, follows_layer = false, follows_ranking = false, is_spread = false, is_quantized = false;
    double step = 0;
    std::set<size_t> decisions;
  };

  bool is_live_float(ValueId id) const {
    return id != kAbsent && is_float(graph_.values[id].type) && histories_[id].is_live;
  }

  // A Sigmoid keeps the order, but not how clear it was.
  ValueId before_saturation(ValueId id) const {
    const NodeId source = graph_.values[id].producer;
    return source != kAbsent && is_any_of(graph_.nodes[source], {"Sigmoid", "Tanh"}) ? graph_.nodes[source].input(0)
                                                                                     : id;
  }

  bool becomes_index(const Node& node) const {
    const auto makes_index = [&](const Node& cast) {
      return casts_to_integer(graph_, cast) && !is_small_integer(graph_.values[cast.output(0)].type);
    };
    return makes_index(node) || std::ranges::any_of(graph_.values[node.output(0)].consumers,
                                                    [&](NodeId reader) { return makes_index(graph_.nodes[reader]); });
  }

  std::optional<Decision> decision_of(const Node& node, bool follows_layer) const {
    using enum Decision::Kind;
    const auto integer = [&](const char* name, int64_t fallback) {
      const int64_t* value = node.attribute<int64_t>(name);
      return value != nullptr ? *value : fallback;
    };
    if (is_any_of(node, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}) &&
        std::ranges::any_of(node.inputs, [&](ValueId id) { return is_live_float(id); }))
      return Decision{comparison, node.inputs, follows_layer};
    const bool ranks_steps = node.input(0) != kAbsent && histories_[node.input(0)].is_quantized;
    if (!is_live_float(node.input(0)) && !ranks_steps) return std::nullopt;
    if (is_any_of(node, {"ArgMax", "ArgMin"}))
      return Decision{ranking,        {before_saturation(node.input(0))},
                      follows_layer,  integer("axis", 0),
                      node.output(0), node.op_type == "ArgMin"};
    if (node.op_type == "TopK")
      return Decision{ranking,        {before_saturation(node.input(0))}, follows_layer, integer("axis", -1),
                      node.output(1), integer("largest", 1) == 0};
    if (node.op_type == "Hardmax") return Decision{ranking, {node.input(0)}, follows_layer, integer("axis", -1)};
    if (node.op_type == "MaxPool" && node.output(1) != kAbsent) return Decision{window};
    if (node.op_type == "Sign") return Decision{comparison, {node.input(0)}, follows_layer};
    // An index that is worked out from exact numbers must be exact.
    if ((casts_to_integer(graph_, node) || is_any_of(node, {"Ceil", "Floor", "Round"})) &&
        (follows_layer || !becomes_index(node)))
      return Decision{.kind = rounding,
                      .operands = {node.input(0)},
                      .follows_layer = follows_layer,
                      .jump = node.op_type == "Round" ? 0.5 : 0};
    return std::nullopt;
  }

  static bool quantizes(const Node& node, const History& history) {
    return history.is_live && (quantized_operands(node).output_scale || node.op_type == "DynamicQuantizeLinear");
  }

  double step_after(const Node& node, const History& history) const {
    if (is_dequantize(node)) {
      const std::optional<Encoding>& encoding = graph_.values[node.input(0)].encoding;
      return encoding && histories_[node.input(0)].step > 0 ? encoding->scale() : 0;
    }
    if (quantizes(node, history)) return 1;
    const bool keeps = moves_elements(node) || is_any_of(node, {"Clip", "MaxPool", "Relu", "Resize", "Pad"});
    return keeps && node.input(0) != kAbsent ? histories_[node.input(0)].step : 0;
  }

  void trace(const Node& node) {
    History history;
    for (const auto* inputs : {&node.inputs, &node.implicit_inputs}) {
      for (const ValueId id : is_any_of(node, {"Shape", "Size"}) ? std::vector<ValueId>() : *inputs) {
        if (id == kAbsent) continue;
        const History& before = histories_[id];
        history.is_live |= before.is_live;
        history.follows_layer |= before.follows_layer;
        history.follows_ranking |= before.follows_ranking;
        history.is_spread |= before.is_spread;
        history.is_quantized |= before.is_quantized;
        history.decisions.insert(before.decisions.begin(), before.decisions.end());
      }
    }
    history.step = step_after(node, history);
    history.is_quantized |= quantizes(node, history);
    // The largest values are the same, whichever of two equals is chosen.
    const std::optional<History> of_values =
        is_any_of(node, {"MaxPool", "TopK"}) ? std::optional(history) : std::nullopt;
    if (const std::optional<Decision> decision = decision_of(node, history.follows_layer)) {
      history.decisions.insert(reference_.decisions.size());
      reference_.decisions.emplace_back(*decision).is_quantized = history.is_quantized;
      history.follows_ranking |= decision->kind == Decision::Kind::ranking;
      if (decision->kind == Decision::Kind::rounding) history.step = 1;
    }
    history.is_spread |= is_heavy(node) && history.follows_ranking;
    history.follows_layer |= is_heavy(node) && history.is_live;
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) histories_[id] = of_values && id == node.output(0) ? *of_values : history;
    }
  }

  Reference& reference_;
  const Graph& graph_;
  std::vector<History> histories_;
};

}  // namespace

Reference reference_for(const Region& region) {
  Reference reference{region};
  reference.region.graph = with_exact_byte_products(region, without_dynamic_rounding(region));
  // With this, the CPU would round the activations to bytes.
  for (Node& node : reference.region.graph.nodes) node.attributes.erase("accuracy_level");
  const HistoryTracer tracer(reference);
  std::vector<ValueId>& outputs = reference.region.outputs;
  for (const ValueId id : region.outputs) reference.outputs.push_back(tracer.traits_of(id));
  for (const Decision& decision : reference.decisions) {
    std::vector<ValueId> wanted = decision.operands;
    wanted.push_back(decision.positions);
    for (const ValueId id : wanted) {
      const bool is_computed = id != kAbsent && reference.region.graph.values[id].producer != kAbsent;
      if (is_computed && std::ranges::count(outputs, id) == 0) outputs.push_back(id);
    }
  }
  return reference;
}

}  // namespace hexglass
