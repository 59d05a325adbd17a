#pragma once

#include <functional>

#include "graph/unit.h"
#include "lower/lowering.h"

namespace hexglass {

// The newest ONNX opset whose operator definitions the lowerings follow.
constexpr int kNewestOpset = 28;

struct Operator {
  // "Conv", or with its domain, "com.microsoft.Gelu".
  std::string name;
  std::function<void(Lowering&)> lower;
  // What keeps such a node on the CPU, beyond the limits common to all; for docs/operators.md.
  std::string limits;
};
using Operators = std::vector<Operator>;

// One list for each family, each in the file of that name.
Operators activation_operators();
Operators attention_operators();
Operators bitwise_operators();
Operators channel_normalization_operators();
Operators contrib_attention_operators();
Operators control_operators();
Operators convolution_operators();
Operators cumulative_operators();
Operators custom_operators();
Operators einsum_operators();
Operators elementwise_operators();
Operators filtering_operators();
Operators fused_operators();
Operators generator_operators();
Operators indexing_operators();
Operators integer_product_operators();
Operators matrix_operators();
Operators normalization_operators();
Operators packed_weight_operators();
Operators padding_operators();
Operators pooling_operators();
Operators qlinear_operators();
Operators quantization_operators();
Operators ranking_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators rotary_operators();
Operators sampling_operators();
Operators scatter_operators();
Operators shape_operators();
Operators signal_operators();
Operators transposed_convolution_operators();
Operators trigonometry_operators();

const std::map<std::string, Operator>& all_operators();

// The key of a node's operator in all_operators().
std::string operator_name(const Node& node);

// The unit as a program of its own, with ports named after its ONNX values. Its operators must be registered and its
// shapes static. Throws Unsupported.
Program lower(const Graph& graph, const Unit& unit, const GuardIds& disabled_guards, bool is_quantized = false);

}  // namespace hexglass
