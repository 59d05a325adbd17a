#include "lower/registry.h"

#include <algorithm>

#include "graph/sizes.h"
#include "program/link.h"

namespace hexglass {
namespace {

// Sizes that arrive at run time could contradict the declared shape.
bool has_nothing_to_compute(const Graph& graph, const Node& step) {
  const auto is_void = [&](ValueId id) { return id == kAbsent || graph.values[id].is_empty(); };
  const auto is_known = [&](ValueId id) { return is_void(id) || graph.values[id].constant; };
  return std::ranges::all_of(step.outputs, is_void) && std::ranges::all_of(steering_inputs(step), is_known);
}

// Lowerings make masks and lists of indices that grow with these, so a small model could ask for any amount of memory.
void require_bounded_sizes(const Graph& graph, const Node& node) {
  constexpr int64_t kLongestAxis = 1 << 25, kMostElements = 1 << 28;
  for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *values) {
      if (id == kAbsent || graph.values[id].constant || !graph.values[id].is_static()) continue;
      const Shape& shape = graph.values[id].shape.value();
      require(element_count(shape) <= kMostElements &&
                  std::ranges::all_of(shape, [](int64_t extent) { return extent <= kLongestAxis; }),
              "it works on {}, and Hexglass takes tensors of at most 2^28 elements, with 2^25 along one axis",
              graph.values[id].describe());
    }
  }
}

}  // namespace

const std::map<std::string, Operator>& all_operators() {
  static const auto kOperators = [] {
    std::map<std::string, Operator> operators;
    for (const Operators& family : {
             activation_operators(),
             attention_operators(),
             bitwise_operators(),
             channel_normalization_operators(),
             contrib_attention_operators(),
             control_operators(),
             convolution_operators(),
             cumulative_operators(),
             custom_operators(),
             einsum_operators(),
             elementwise_operators(),
             filtering_operators(),
             fused_operators(),
             generator_operators(),
             indexing_operators(),
             integer_product_operators(),
             matrix_operators(),
             normalization_operators(),
             packed_weight_operators(),
             padding_operators(),
             pooling_operators(),
             qlinear_operators(),
             quantization_operators(),
             ranking_operators(),
             recurrent_operators(),
             reduction_operators(),
             resize_operators(),
             rotary_operators(),
             sampling_operators(),
             scatter_operators(),
             shape_operators(),
             signal_operators(),
             transposed_convolution_operators(),
             trigonometry_operators(),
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

Program lower(const Graph& graph, const Unit& unit, const GuardIds& disabled_guards, bool is_quantized) {
  std::deque<Program> programs;
  std::vector<const Program*> fragments;
  std::set<std::string> inner;
  for (const Node& step : unit.steps) {
    require(step.opset <= kNewestOpset, "it has the form of opset {}, and Hexglass knows opsets up to {}", step.opset,
            kNewestOpset);
    if (has_nothing_to_compute(graph, step)) continue;
    require_bounded_sizes(graph, step);
    Builder builder(programs.emplace_back(Program{.guards = {disabled_guards}}));
    builder.set_origin(unit.nodes);
    Lowering lowering(graph, step, builder, is_quantized);
    all_operators().at(operator_name(step)).lower(lowering);
    lowering.finish();
    fragments.push_back(&programs.back());
    for (const ValueId id : step.outputs) {
      if (id != kAbsent && graph.values[id].is_used() && !graph.escapes(id, unit.nodes))
        inner.insert(graph.values[id].name);
    }
  }
  Program program = link(fragments, [&](const std::string& name) { return !inner.contains(name); });
  drop_unused(program);
  return program;
}

}  // namespace hexglass
