#include "lower/registry.h"

#include "program/link.h"

namespace hexglass {

const std::map<std::string, Operator>& all_operators() {
  static const auto kOperators = [] {
    std::map<std::string, Operator> operators;
    for (const Operators& family : {
             activation_operators(),
             convolution_operators(),
             elementwise_operators(),
             indexing_operators(),
             matrix_operators(),
             normalization_operators(),
             pooling_operators(),
             reduction_operators(),
             shape_operators(),
         }) {
      for (const Operator& entry : family) {
        if (!operators.emplace(entry.name, entry).second) fail("{} has two lowerings", entry.name);
      }
    }
    return operators;
  }();
  return kOperators;
}

std::string operator_name(const Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

Program lower(const Graph& graph, const Unit& unit) {
  const Node& node = unit.operation;
  require(node.opset <= kNewestOpset, "it has the form of opset {}, and Hexglass knows opsets up to {}", node.opset,
          kNewestOpset);
  Program program;
  Builder builder(program);
  builder.set_origin(unit.nodes);
  Lowering lowering(graph, node, builder);
  all_operators().at(operator_name(node)).lower(lowering);
  lowering.finish();
  drop_unused(program);
  return program;
}

}  // namespace hexglass
