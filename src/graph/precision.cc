#include "graph/precision.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "graph/op_kinds.h"
#include "graph/quantization.h"

namespace hexglass {
namespace {

using NodeSet = std::set<NodeId>;
using NodeTest = std::function<bool(const Node&)>;

bool selects(const Node& node) { return is_any_of(node, {"ArgMax", "ArgMin", "NonMaxSuppression", "TopK"}); }

// It costs the CPU little, and is no layer of a network.
bool is_light(const Node& node) {
  return !is_heavy(node) && !selects(node) && !node.op_type.ends_with("Normalization") &&
         !node.op_type.ends_with("Pool") && !is_dequantize(node) && !is_any_of(node, {"Resize", "GridSample"});
}

// A network has these between its products, and a bank of filters does not.
bool is_of_network(const Node& node) {
  return node.op_type.ends_with("Normalization") || node.op_type.ends_with("Attention") ||
         node.op_type.ends_with("elu") || is_dequantize(node) ||
         is_any_of(node, {"Elu", "Erf", "GRU", "HardSigmoid", "HardSwish", "LSTM", "Mish", "Sigmoid", "Softmax",
                          "Softplus", "Tanh"});
}

class PrecisionFinder {
 public:
  PrecisionFinder(const Graph& graph, const Sizes& sizes) : graph_(graph), sizes_(sizes) {}

  std::map<NodeId, std::string> find() && {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      // The CPU works these out before the NPU sees them.
      if (sizes_.folds(id) || !node.domain.empty() || node.inputs.empty() || !is_float32(node.input(0))) continue;
      if (casts_to_integer(graph_, node) || is_any_of(node, {"Ceil", "Floor", "Round"})) check_whole_number(id);
      if (node.op_type == "NonMaxSuppression") check_offsets(id);
      if (is_any_of(node, {"ArgMax", "ArgMin", "TopK"})) check_ranking(id);
      if (node.op_type == "Log") check_logarithm(id);
      if (is_any_of(node, {"Cos", "Sin"})) check_phase(id);
      if (node.op_type == "GridSample") check_coordinates(id);
    }
    return std::move(reasons_);
  }

 private:
  bool is_float32(ValueId id) const { return id != kAbsent && graph_.values[id].type == ElementType::float32; }

  // The nodes that compute `value` in floats, back to those that `passes` refuses. These go to `ends`.
  NodeSet float_sources(ValueId value, const NodeTest& passes, NodeSet* ends = nullptr) const {
    NodeSet sources;
    for (std::vector<ValueId> open = {value}; !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      if (!is_float32(id) || graph_.values[id].constant) continue;
      const NodeId source = graph_.values[id].producer;
      if (source == kAbsent || sizes_.folds(source)) continue;
      if (!passes(graph_.nodes[source])) {
        if (ends != nullptr) ends->insert(source);
      } else if (sources.insert(source).second) {
        std::ranges::copy(graph_.nodes[source].inputs, std::back_inserter(open));
      }
    }
    return sources;
  }

  // All that compute `value`, masks and indices among them, back to a choice among elements.
  NodeSet all_sources(ValueId value) const {
    NodeSet sources;
    for (std::vector<ValueId> open = {value}; !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      const NodeId source = id == kAbsent || graph_.values[id].constant ? kAbsent : graph_.values[id].producer;
      if (source == kAbsent || selects(graph_.nodes[source]) || is_any_of(graph_.nodes[source], {"Shape", "Size"}))
        continue;
      if (sources.insert(source).second) std::ranges::copy(graph_.nodes[source].inputs, std::back_inserter(open));
    }
    std::erase_if(sources, [&](NodeId id) { return sizes_.folds(id); });
    return sources;
  }

  // Those of `nodes` that are, or follow, one for which `starts` holds.
  NodeSet from_first(const NodeSet& nodes, const NodeTest& starts) const {
    NodeSet later;
    for (const NodeId id : nodes) {
      const auto is_later = [&](NodeId before) { return later.contains(before); };
      if (starts(graph_.nodes[id]) || std::ranges::any_of(graph_.predecessors(id), is_later)) later.insert(id);
    }
    return later;
  }

  void place(const NodeSet& nodes, NodeId cause, std::string_view need) {
    for (const NodeId id : nodes) {
      reasons_.emplace(id, fmt::format("it needs float32: '{}' ({}) {}", graph_.nodes[cause].name,
                                       graph_.nodes[cause].op_type, need));
    }
  }

  // Whether the node's result decides a shape through arithmetic alone, and not through a choice among elements.
  bool becomes_a_size(NodeId first) const {
    NodeSet seen = {first};
    for (std::vector<NodeId> open = {first}; !open.empty();) {
      const std::vector<ValueId> results = graph_.nodes[open.back()].outputs;
      open.pop_back();
      for (const ValueId id : results) {
        if (id == kAbsent || graph_.values[id].type == ElementType::boolean) continue;
        for (const NodeId reader : graph_.values[id].consumers) {
          const Node& node = graph_.nodes[reader];
          if (is_any_of(node, {"Compress", "NonMaxSuppression", "NonZero", "Shape", "Size", "Unique"})) continue;
          if (std::ranges::count(steering_inputs(node), id) > 0) return true;
          const bool is_index = node.op_type.starts_with("Gather") && node.input(0) != id;
          if (is_light(node) && !is_index && seen.insert(reader).second) open.push_back(reader);
        }
      }
    }
    return false;
  }

  int64_t weights_of(const NodeSet& nodes) const {
    int64_t count = 0;
    for (const NodeId id : nodes) {
      for (const ValueId input : is_heavy(graph_.nodes[id]) ? graph_.nodes[id].inputs : std::vector<ValueId>()) {
        if (input != kAbsent && graph_.values[input].constant) count += graph_.values[input].constant->size();
      }
    }
    return count;
  }

  // A size is right or wrong, so all that feeds it counts, unless that is most of the model. For an index or a count it
  // helps only where no layer has rounded the numbers already.
  void check_whole_number(NodeId id) {
    const Node& node = graph_.nodes[id];
    NodeSet layers, nodes = float_sources(node.input(0), is_light, &layers);
    nodes.insert(id);
    if (becomes_a_size(id)) {
      NodeSet whole, all = all_sources(node.input(0));
      for (NodeId each = 0; each < std::ssize(graph_.nodes); ++each) whole.insert(each);
      if (2 * weights_of(all) <= weights_of(whole)) nodes.merge(all);
      return place(nodes, id, "makes a size of a float");
    }
    const ElementType type = graph_.values[node.output(0)].type;
    if (layers.empty() && (type == ElementType::int32 || is_wide_integer(type)))
      place(nodes, id, "makes an index or a count of a float");
  }

  // Detectors move each class's boxes thousands of pixels apart, so that one call serves all.
  void check_offsets(NodeId id) {
    const auto is_of_labels = [&](const Node& node) {
      return node.op_type == "Cast" && !is_float(graph_.values[node.input(0)].type);
    };
    const NodeSet nodes = from_first(float_sources(graph_.nodes[id].input(0), is_light), is_of_labels);
    if (std::ranges::any_of(nodes, [&](NodeId each) { return graph_.nodes[each].op_type == "Add"; }))
      place(nodes, id, "gets boxes with large offsets");
  }

  // In FP16 a Sigmoid gives the same for 8.5 and for 12.
  void check_ranking(NodeId id) {
    NodeSet ends, nodes = float_sources(
                      graph_.nodes[id].input(0),
                      [](const Node&node) {
                        return moves_elements(node) || is_any_of(node, {"Max", "Mul", "ReduceMax", "Sqrt", "Where"});
                      },
                      &ends);
    const auto saturates = [](const Node& node) { return is_any_of(node, {"Sigmoid", "Tanh"}); };
    nodes.merge(ends);
    nodes = from_first(nodes, saturates);
    if (nodes.empty()) return;
    nodes.insert(id);
    place(nodes, id, "ranks what a Sigmoid or Tanh has brought too close for FP16");
  }

  // The least that the model lets the node's result be, if it adds or clips to that end.
  std::optional<double> floor_of(const Node& node) const {
    if (const double* least = node.attribute<double>("min"); least != nullptr && node.op_type == "Clip") return *least;
    if (!is_any_of(node, {"Add", "Clip", "Max"})) return std::nullopt;
    for (const ValueId id : {node.input(1), node.input(0)}) {
      if (id != kAbsent && graph_.values[id].constant) return graph_.values[id].constant->scalar();
    }
    return std::nullopt;
  }

  // An epsilon that FP16 cannot hold says that the model expects such numbers.
  void check_logarithm(NodeId id) {
    constexpr double kSmallestWithDigits = 0x1p-21;
    const NodeId source = graph_.values[graph_.nodes[id].input(0)].producer;
    const double least = source != kAbsent ? floor_of(graph_.nodes[source]).value_or(0) : 0;
    if (!(least > 0 && least < kSmallestWithDigits)) return;
    // A bank of filters may come between the squares and their logarithm.
    const auto passes = [&](const Node& node) {
      if (!is_any_of(node, {"MatMul", "Gemm"})) return is_light(node);
      return std::ranges::any_of(node.inputs, [&](ValueId input) {
        const std::optional<Constant> filters = input != kAbsent ? graph_.values[input].constant : std::nullopt;
        constexpr int64_t kMostFilterWeights = 1 << 18;
        return filters && filters->size() <= kMostFilterWeights &&
               std::ranges::all_of(filters->numbers(), [](double weight) { return weight >= 0; });
      });
    };
    NodeSet nodes = float_sources(graph_.nodes[id].input(0), passes);
    // The NPU takes the logarithm of these from their exponents.
    const auto is_power = [&](NodeId each) { return is_any_of(graph_.nodes[each], {"Exp", "Sigmoid", "Softmax"}); };
    if (std::ranges::any_of(nodes, is_power)) return;
    // A spectrum's quiet bins are lost in the filters already, and a check of those alone would not show it.
    NodeSet all = float_sources(graph_.nodes[id].input(0), [](const Node& /*node*/) { return true; });
    if (std::ranges::none_of(all, [&](NodeId each) { return is_of_network(graph_.nodes[each]); })) nodes.merge(all);
    nodes.insert(id);
    place(nodes, id, fmt::format("takes the logarithm of numbers down to {:.3g}", least));
  }

  void check_phase(NodeId id) {
    const auto sums_up = [](const Node& node) { return node.op_type == "CumSum"; };
    const auto passes = [](const Node& node) { return is_light(node) || node.op_type == "Resize"; };
    NodeSet nodes = float_sources(graph_.nodes[id].input(0), passes);
    // A count of pixels that is scaled to one turn, as for a position's embedding, stays small.
    const auto is_long_sum = [&](NodeId each) {
      const Node& node = graph_.nodes[each];
      const NodeId terms = sums_up(node) ? graph_.values[node.input(0)].producer : kAbsent;
      return sums_up(node) && (terms == kAbsent || graph_.nodes[terms].op_type != "Cast");
    };
    if (std::ranges::none_of(nodes, is_long_sum)) return;
    nodes.insert(id);
    place(nodes, id, "takes a phase that keeps growing");
  }

  void check_coordinates(NodeId id) {
    // FP16 places a coordinate to within an eighth of a pixel there.
    constexpr int64_t kLongestSide = 512;
    const Shape image = graph_.values[graph_.nodes[id].input(0)].shape.value_or(Shape());
    const int64_t side = image.size() > 2 ? *std::max_element(image.begin() + 2, image.end()) : 0;
    if (side <= kLongestSide) return;
    NodeSet nodes = float_sources(graph_.nodes[id].input(1), is_light);
    nodes.insert(id);
    place(nodes, id, fmt::format("takes coordinates in {} pixels", side));
  }

  const Graph& graph_;
  const Sizes& sizes_;
  std::map<NodeId, std::string> reasons_;
};

}  // namespace

std::map<NodeId, std::string> nodes_needing_float32(const Graph& graph, const Sizes& sizes) {
  return PrecisionFinder(graph, sizes).find();
}

}  // namespace hexglass
