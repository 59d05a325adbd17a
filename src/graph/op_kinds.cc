#include "graph/op_kinds.h"

#include <algorithm>

namespace hexglass {

bool is_any_of(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::count(op_types, node.op_type) > 0;
}

bool moves_elements(const Node& node) {
  return is_any_of(node, {"Cast", "CastLike", "Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND",
                          "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
}

bool is_heavy(const Node& node) {
  constexpr std::array kStems = {"Attention", "Conv", "DFT", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN", "STFT"};
  return std::ranges::any_of(kStems, [&](const char* stem) { return node.op_type.find(stem) != std::string::npos; });
}

bool casts_to_integer(const Graph& graph, const Node& node) {
  if (!is_any_of(node, {"Cast", "CastLike"})) return false;
  const ElementType type = graph.values[node.output(0)].type;
  return is_float(graph.values[node.input(0)].type) &&
         (type == ElementType::int32 || is_wide_integer(type) || is_small_integer(type));
}

}  // namespace hexglass
