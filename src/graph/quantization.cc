#include "graph/quantization.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/weights.h"
#include "graph/unit.h"

namespace hexglass {

QuantizedOperands quantized_operands(const Node& node) {
  static const QuantizedOperands kUnary = {{0}, 3}, kBinary = {{0, 3}, 6};
  static const std::map<std::string, QuantizedOperands> kOperands = {{"DequantizeLinear", {{0}}},
                                                                     {"QuantizeLinear", {{}, 1}},
                                                                     {"QGemm", {{0, 3}, 7}},
                                                                     {"QLinearAdd", kBinary},
                                                                     {"QLinearAveragePool", kUnary},
                                                                     {"QLinearConv", kBinary},
                                                                     {"QLinearGlobalAveragePool", kUnary},
                                                                     {"QLinearLeakyRelu", kUnary},
                                                                     {"QLinearMatMul", kBinary},
                                                                     {"QLinearMul", kBinary},
                                                                     {"QLinearReduceMean", kUnary},
                                                                     {"QLinearSigmoid", kUnary},
                                                                     {"QLinearSoftmax", kUnary},
                                                                     {"QLinearWhere", {{1, 4}, 7}}};
  if (!node.domain.empty() && node.domain != "com.microsoft") return {};
  if (node.op_type == "QLinearConcat") {
    QuantizedOperands operands{{}, 0};
    for (size_t index = 2; index < node.inputs.size(); index += 3) operands.inputs.push_back(index);
    return operands;
  }
  const auto found = kOperands.find(node.op_type);
  return found != kOperands.end() ? found->second : QuantizedOperands();
}

namespace {

std::optional<Constant> constant_at(const Graph& graph, const Node& node, size_t index) {
  return node.input(index) == kAbsent ? std::nullopt : graph.values[node.input(index)].constant;
}

// Nothing unless the scale and zero point are single constants, with a scale that HTP can take.
std::optional<Encoding> encoding_at(const Graph& graph, const Node& node, size_t scale_index) {
  const std::optional<Constant> scale = constant_at(graph, node, scale_index),
                                zero = constant_at(graph, node, scale_index + 1);
  const double step = scale ? scale->scalar().value_or(0) : 0;
  const std::optional<double> zero_point = node.input(scale_index + 1) == kAbsent ? 0
                                           : zero                                 ? zero->scalar()
                                                                                  : std::nullopt;
  if (!zero_point || !(step > 1e-30 && step < 1e15)) return std::nullopt;
  return Encoding::of(step, static_cast<int64_t>(*zero_point));
}

void fold_dequantize(Graph& graph, const Node& node) {
  const std::optional<Constant> stored = constant_at(graph, node, 0), scales = constant_at(graph, node, 1),
                                zeros = constant_at(graph, node, 2);
  GraphValue& result = graph.values[node.output(0)];
  if (!stored || !scales || (!zeros && node.input(2) != kAbsent) || !is_float(result.type)) return;
  if (element_size(stored->type()) == 0 || !is_float(scales->type())) return;
  const auto integer = [&](const char* name, int64_t fallback) {
    const int64_t* value = node.attribute<int64_t>(name);
    return value != nullptr ? *value : fallback;
  };
  const int bits = is_4_bit(graph.values[node.input(0)].type) ? 4 : 0;
  try {
    result.constant = dequantized(
        QuantizedWeights::from_onnx(*stored, *scales, zeros, integer("axis", 1), integer("block_size", 0), bits),
        result.type);
    result.shape = stored->shape();
  } catch (const Unsupported&) {
    // The node's own lowering meets the same fault, and makes it the node's reason.
    return;
  }
}

// Whether the value is dequantised for ops that stay in floats, and nothing else.
bool only_becomes_float(const Graph& graph, ValueId value) {
  const auto any_reader = [&](ValueId id, const auto& test) {
    return id != kAbsent &&
           std::ranges::any_of(graph.values[id].consumers, [&](NodeId node) { return test(graph.nodes[node]); });
  };
  return !any_reader(value, [&](const Node& reader) {
    return !is_dequantize(reader) ||
           any_reader(reader.output(0), [&](const Node& op) { return any_reader(op.output(0), is_quantize); });
  });
}

// If the node picks elements of 8 or 16 bits, or blends them, whatever they stand for: the values that hold them.
std::vector<ValueId> moved_values(const Graph& graph, const Node& node) {
  static const std::set<std::string> kMovers = {
      "ArgMax",  "Concat", "DepthToSpace", "Expand",       "Flatten", "Gather",  "Identity", "MaxPool",   "Pad",
      "Reshape", "Resize", "Slice",        "SpaceToDepth", "Split",   "Squeeze", "Tile",     "Transpose", "Unsqueeze"};
  const bool is_mover = node.domain.empty() ? kMovers.contains(node.op_type)
                                            : node.domain == "com.microsoft" && node.op_type == "NhwcMaxPool";
  if (!is_mover || node.input(0) == kAbsent || !is_small_integer(graph.values[node.input(0)].type)) return {};
  const auto is_set = [&](const char* name, std::string_view text) {
    const std::string* value = node.attribute<std::string>(name);
    return value != nullptr && *value == text;
  };
  if (is_set("mode", "cubic") || is_set("coordinate_transformation_mode", "tf_crop_and_resize")) return {};
  if (node.op_type == "MaxPool" && node.output(1) != kAbsent) return {};
  // Rows of a table that only floats need are left to the rewrite dequantize_rows.
  if (constant_at(graph, node, 0) && (node.op_type == "ArgMax" || only_becomes_float(graph, node.output(0)))) return {};

  std::vector<ValueId> values;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const ValueId id = node.inputs[index];
    if (id == kAbsent) continue;
    const bool is_data = index == 0 || node.op_type == "Concat";
    if (is_data && graph.values[id].is_empty()) return {};
    if (graph.values[id].constant) continue;
    if (is_data) values.push_back(id);
    if (!is_data && node.op_type != "Gather") return {};
  }
  if (node.op_type != "ArgMax") values.insert(values.end(), node.outputs.begin(), node.outputs.end());
  const auto has_no_elements = [&](ValueId id) { return id == kAbsent || graph.values[id].is_empty(); };
  if (node.op_type == "MaxPool") std::erase(values, kAbsent);
  return std::ranges::any_of(values, has_no_elements) ? std::vector<ValueId>() : values;
}

// What nodes take values to stand for. Values that must have one encoding are joined into a group.
class Opinions {
 public:
  explicit Opinions(size_t values) : leaders_(values) { std::iota(leaders_.begin(), leaders_.end(), 0); }

  // All joining comes before any opinion.
  void join(ValueId a, ValueId b) { leaders_[leader(a)] = leader(b); }

  // No encoding means plain integers.
  void add(ValueId value, const std::optional<Encoding>& encoding) {
    if (value == kAbsent) return;
    if (const auto [known, is_new] = agreed_.emplace(leader(value), encoding); known->second != encoding)
      known->second.reset();
  }

  std::optional<Encoding> agreed(ValueId value) { return agreed_[leader(value)]; }

 private:
  ValueId leader(ValueId value) {
    while (leaders_[value] != value) value = leaders_[value] = leaders_[leaders_[value]];
    return value;
  }

  std::vector<ValueId> leaders_;
  std::map<ValueId, std::optional<Encoding>> agreed_;
};

}  // namespace

bool is_quantize(const Node& node) { return node.op_type == "QuantizeLinear" && quantized_operands(node).output_scale; }

bool is_dequantize(const Node& node) {
  return node.op_type == "DequantizeLinear" && !quantized_operands(node).inputs.empty();
}

void annotate_quantization(Graph& graph) {
  Opinions opinions(graph.values.size());
  std::vector<std::vector<ValueId>> moved;
  for (const Node& node : graph.nodes) {
    if (is_dequantize(node)) fold_dequantize(graph, node);
    for (const ValueId value : moved.emplace_back(moved_values(graph, node))) opinions.join(value, moved.back()[0]);
  }
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!moved[id].empty()) continue;
    const QuantizedOperands operands = quantized_operands(node);
    for (size_t i = 0; i < node.inputs.size(); ++i)
      opinions.add(node.inputs[i],
                   std::ranges::count(operands.inputs, i) > 0 ? encoding_at(graph, node, i + 1) : std::nullopt);
    for (const ValueId input : node.implicit_inputs) opinions.add(input, std::nullopt);
    for (const ValueId output : node.outputs)
      opinions.add(output, operands.output_scale ? encoding_at(graph, node, *operands.output_scale) : std::nullopt);
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    GraphValue& value = graph.values[id];
    if (is_small_integer(value.type) && !value.constant) value.encoding = opinions.agreed(id);
  }
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    if (moved[id].empty() || !graph.values[moved[id][0]].encoding) continue;
    Node step = graph.nodes[id];
    step.attributes["operator"] = step.domain.empty() ? step.op_type : step.domain + "." + step.op_type;
    step.op_type = "QuantizedMovement";
    step.domain = kInternalDomain;
    graph.nodes[id].steps = {step};
  }
}

std::optional<std::string> absurd_scale_warning(const Graph& graph) {
  // With steps this large, every activation of a trained network rounds to zero.
  constexpr double kLargestSensibleScale = 1000;
  std::vector<std::string> names;
  double first_scale = 0;
  for (const Node& node : graph.nodes) {
    const bool is_stored_weight = is_dequantize(node) && constant_at(graph, node, 0);
    const std::optional<size_t> index = is_stored_weight ? 1 : quantized_operands(node).output_scale;
    const std::optional<Constant> scales = index ? constant_at(graph, node, *index) : std::nullopt;
    if (!scales || !is_float(scales->type())) continue;
    const std::vector<double> numbers = scales->numbers();
    // A channel of weights that are all zero may well have the scale 0.
    const auto absurd = std::ranges::find_if_not(numbers, [&](double scale) {
      return std::abs(scale) <= kLargestSensibleScale && (scale > 0 || is_stored_weight);
    });
    if (absurd == numbers.end()) continue;
    if (names.empty()) first_scale = *absurd;
    names.push_back(graph.values[is_quantize(node) || is_stored_weight ? node.input(0) : node.output(0)].name);
  }
  if (names.empty()) return std::nullopt;
  const std::string others =
      names.size() > 1 ? fmt::format(" Likewise {}.", quoted_list({names.begin() + 1, names.end()}, 3)) : "";
  return fmt::format(
      "The tensor '{}' is quantised with the absurd scale {:.2g}, so the model is probably wrong on any provider.{} "
      "An attention mask of float-min causes this: set it to about -100 and quantise again.",
      names[0], first_scale, others);
}

bool converts_at_graph_edge(const Graph& graph, const Node& node) {
  if (!graph.parent.empty() || !(is_quantize(node) || is_dequantize(node))) return false;
  const GraphValue& input = graph.values[node.input(0)];
  return is_quantize(node) ? input.producer == kAbsent && !input.constant
                           : graph.values[node.output(0)].is_graph_output;
}

}  // namespace hexglass
