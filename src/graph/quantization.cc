#include "graph/quantization.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/weights.h"

namespace hexglass {
namespace {

// Where a node has its quantised values. Each scale is followed by its zero point.
struct QuantizedOperands {
  // Each is followed by its scale.
  std::vector<size_t> inputs;
  std::optional<size_t> output_scale;
};

QuantizedOperands quantized_operands(const Node& node) {
  static const std::map<std::string, QuantizedOperands> kOperands = {
      {"DequantizeLinear", {{0}}},    {"QuantizeLinear", {{}, 1}},    {"QLinearConv", {{0, 3}, 6}},
      {"QLinearMatMul", {{0, 3}, 6}}, {"QLinearAdd", {{0, 3}, 6}},    {"QLinearMul", {{0, 3}, 6}},
      {"QLinearSigmoid", {{0}, 3}},   {"QLinearLeakyRelu", {{0}, 3}}, {"QLinearGlobalAveragePool", {{0}, 3}},
      {"QGemm", {{0, 3}, 7}}};
  const auto found = kOperands.find(node.op_type);
  const bool is_known = found != kOperands.end() && (node.domain.empty() || node.domain == "com.microsoft");
  return is_known ? found->second : QuantizedOperands();
}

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

}  // namespace

bool is_quantize(const Node& node) { return node.op_type == "QuantizeLinear" && quantized_operands(node).output_scale; }

bool is_dequantize(const Node& node) {
  return node.op_type == "DequantizeLinear" && !quantized_operands(node).inputs.empty();
}

void annotate_quantization(Graph& graph) {
  std::vector<std::vector<std::optional<Encoding>>> opinions(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (is_dequantize(node)) fold_dequantize(graph, node);
    const QuantizedOperands operands = quantized_operands(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kAbsent) continue;
      opinions[node.inputs[i]].push_back(std::ranges::count(operands.inputs, i) > 0 ? encoding_at(graph, node, i + 1)
                                                                                    : std::nullopt);
    }
    for (const ValueId output : node.outputs) {
      if (output != kAbsent)
        opinions[output].push_back(operands.output_scale ? encoding_at(graph, node, *operands.output_scale)
                                                         : std::nullopt);
    }
  }
  for (size_t id = 0; id < graph.values.size(); ++id) {
    GraphValue& value = graph.values[id];
    const auto& all = opinions[id];
    if (is_small_integer(value.type) && !value.constant && !all.empty() &&
        std::ranges::count(all, all[0]) == std::ssize(all))
      value.encoding = all[0];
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
