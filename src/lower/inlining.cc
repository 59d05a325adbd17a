#include "lower/inlining.h"

#include "lower/registry.h"

namespace hexglass {
namespace {

// The node alone. Each value is named after its position.
Graph graph_of(const InlinedNode& source) {
  Graph graph;
  const size_t dot = source.name.rfind('.');
  Node node{.op_type = source.name.substr(dot + 1),
            .domain = dot == std::string::npos ? "" : source.name.substr(0, dot),
            .opset = source.opset,
            .attributes = source.attributes};
  const auto add = [&](std::string name, const TensorType& type, std::optional<Constant> constant, bool is_output) {
    graph.values.push_back({.name = std::move(name),
                            .type = type.type,
                            .shape = type.shape,
                            .constant = std::move(constant),
                            .is_graph_output = is_output});
    return static_cast<ValueId>(graph.values.size()) - 1;
  };
  for (const std::optional<Value>& x : source.inputs)
    node.inputs.push_back(x ? add(fmt::format("input {}", node.inputs.size()), x->tensor(), x->constant(), false)
                            : kAbsent);
  for (const std::optional<TensorType>& y : source.outputs)
    node.outputs.push_back(y ? add(fmt::format("output {}", node.outputs.size()), *y, std::nullopt, true) : kAbsent);
  graph.add(std::move(node));
  return graph;
}

size_t position_of(const Port& port) { return std::stoul(port.name.substr(port.name.find(' '))); }

}  // namespace

std::vector<std::optional<Value>> inlined(Lowering& op, const InlinedNode& node) {
  Builder& builder = node.inputs.at(0).value().builder();
  GuardRecord& guards = builder.program().guards;
  const Graph graph = graph_of(node);
  const Program program = lower(graph, single_unit(graph, 0), guards.disabled, op.is_quantized());
  guards.fired.insert(guards.fired.end(), program.guards.fired.begin(), program.guards.fired.end());

  std::map<TensorId, Value> copies;
  const auto copy_of = [&](TensorId id) {
    const Tensor& tensor = program.tensors[id];
    return tensor.constant ? builder.constant(*tensor.constant, tensor.encoding) : copies.at(id);
  };
  for (const Port& port : program.inputs)
    copies.emplace(port.tensor, reshape(node.inputs[position_of(port)].value(), program.tensors[port.tensor].shape));
  for (const Op& step : program.ops) {
    std::vector<Value> inputs;
    for (const TensorId id : step.inputs) inputs.push_back(copy_of(id));
    std::vector<TensorType> types;
    for (const TensorId id : step.outputs) types.push_back(program.tensors[id]);
    const std::vector<Value> results = builder.emit_many(step.type, inputs, types, step.params);
    for (size_t i = 0; i < results.size(); ++i) copies.emplace(step.outputs[i], results[i]);
  }
  std::vector<std::optional<Value>> outputs(node.outputs.size());
  for (const Port& port : program.outputs) outputs[position_of(port)] = reshape(copy_of(port.tensor), port.shape);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An empty result has no port.
    if (node.outputs[i] && !outputs[i]) outputs[i] = builder.constant(Constant::filled(*node.outputs[i], 0));
  }
  return outputs;
}

std::map<std::string, Attribute> attributes_without(Lowering& op, std::initializer_list<std::string> names) {
  std::map<std::string, Attribute> attributes = op.all_attributes();
  for (const std::string& name : names) attributes.erase(name);
  return attributes;
}

}  // namespace hexglass
