#include "graph/sizes.h"

#include <algorithm>
#include <set>

namespace hexglass {
namespace {

bool reads_only_a_shape(const Node& node) {
  return node.domain.empty() && (node.op_type == "Shape" || node.op_type == "Size");
}

// ONNX Runtime folds neither random numbers nor subgraphs.
bool can_be_folded(const Node& node) {
  static const std::set<std::string> kNever = {"Bernoulli", "Dropout", "If", "Loop", "Multinomial", "Scan"};
  return node.domain.empty() && !node.op_type.starts_with("Random") && !kNever.contains(node.op_type);
}

}  // namespace

std::vector<ValueId> steering_inputs(const Node& node) {
  static const std::map<std::string, std::vector<size_t>> kPositions = {
      {"AffineGrid", {1}}, {"BlackmanWindow", {0}}, {"CenterCropPad", {1}},
      {"Col2Im", {1, 2}},  {"Compress", {1}},       {"ConstantOfShape", {0}},
      {"DFT", {1, 2}},     {"Expand", {1}},         {"HammingWindow", {0}},
      {"HannWindow", {0}}, {"MaxUnpool", {2}},      {"MelWeightMatrix", {0, 1}},
      {"NonZero", {0}},    {"OneHot", {1}},         {"NonMaxSuppression", {0, 1, 2, 3, 4}},
      {"Pad", {1, 3}},     {"Range", {0, 1, 2}},    {"Reshape", {1}},
      {"Resize", {2, 3}},  {"STFT", {1, 3}},        {"Slice", {1, 2, 3, 4}},
      {"Split", {1}},      {"Squeeze", {1}},        {"Tile", {1}},
      {"TopK", {1}},       {"Unique", {0}},         {"Unsqueeze", {1}},
      {"Upsample", {1}}};
  if (!node.domain.empty()) return {};
  std::vector<size_t> positions;
  if (const auto found = kPositions.find(node.op_type); found != kPositions.end()) positions = found->second;
  if (node.op_type.starts_with("Reduce") || (node.op_type == "Resize" && node.opset < 11)) positions = {1};
  std::vector<ValueId> inputs;
  for (const size_t position : positions) inputs.push_back(node.input(position));
  std::erase(inputs, kAbsent);
  return inputs;
}

Sizes::Sizes(const Graph& graph) : graph_(graph), folds_(graph.nodes.size()), steers_(graph.values.size()) {
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    const bool has_settled_inputs = std::ranges::all_of(node.inputs, [&](ValueId input) { return is_settled(input); });
    folds_[id] = reads_only_a_shape(node) || (can_be_folded(node) && has_settled_inputs);
  }
  std::for_each(graph.nodes.rbegin(), graph.nodes.rend(), [&](const Node& node) {
    const bool passes_on = !reads_only_a_shape(node) && std::ranges::any_of(node.outputs, [&](ValueId output) {
      return output != kAbsent && steers_[output];
    });
    for (const ValueId input : passes_on ? node.inputs : steering_inputs(node)) {
      if (input != kAbsent) steers_[input] = true;
    }
  });
}

bool Sizes::is_settled(ValueId value) const {
  if (value == kAbsent) return true;
  const GraphValue& known = graph_.values[value];
  return known.constant || (known.producer != kAbsent && folds_[known.producer]);
}

bool Sizes::is_size(ValueId value) const {
  const GraphValue& known = graph_.values[value];
  const bool is_short = known.is_static() && element_count(known.shape.value()) <= kLongestShape;
  return is_settled(value) && (steers_[value] || is_short);
}

std::optional<ValueId> Sizes::deciding_data(const Node& node) const {
  for (const ValueId input : steering_inputs(node)) {
    if (!is_settled(input)) return input;
  }
  return std::nullopt;
}

}  // namespace hexglass
