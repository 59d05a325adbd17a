#include "session/child_model.h"

#include <algorithm>

#include "graph/onnx_writer.h"

namespace hexglass {
namespace {

// Shape inference reads no borrowed memory, so what may hold sizes goes into the model itself.
bool is_worth_borrowing(const Buffer<const void>& weight) {
  constexpr size_t kFewestBytes = 128, kFewestBytesOfInt64 = 1 << 16;
  return weight.bytes >= (weight.tensor.type == ElementType::int64 ? kFewestBytesOfInt64 : kFewestBytes);
}

// GreaterOrEqual(a, b) becomes Or(Greater(a, b), Equal(a, b)); see hides_its_shape.
void add_spelled_out(OnnxWriter& writer, const Node& node, const std::vector<GraphValue>& all) {
  const std::string& result = all[node.output(0)].name;
  const std::string strict = node.op_type.substr(0, node.op_type.find("OrEqual"));
  const std::vector<GraphValue> values = {all[node.input(0)],
                                          all[node.input(1)],
                                          {.name = fmt::format("{}/hexglass:{}", result, strict)},
                                          {.name = result + "/hexglass:Equal"},
                                          all[node.output(0)]};
  writer.add_node({.name = values[2].name, .op_type = strict, .inputs = {0, 1}, .outputs = {2}}, values);
  writer.add_node({.name = values[3].name, .op_type = "Equal", .inputs = {0, 1}, .outputs = {3}}, values);
  writer.add_node({.name = node.name, .op_type = "Or", .inputs = {2, 3}, .outputs = {4}}, values);
}

void add_inputs(OnnxWriter& writer, ChildModel& model, const Region& region, const Ports& ports,
                const Signature& signature, const Weights& weights, bool is_fixed) {
  const std::vector<size_t> positions = positions_among(ports.inputs, region.input_names());
  auto keyed = signature.begin();
  for (size_t i = 0; i < region.inputs.size(); ++i) {
    const auto [id, role] = region.inputs[i];
    const GraphValue& value = region.graph.values[id];
    if (role == Region::Role::weight) {
      const HeldTensor& weight = weights.at(value.name);
      if (is_worth_borrowing(weight)) {
        writer.add_input(value, weight.tensor.shape);
        model.borrowed.emplace(value.name, weight);
      } else {
        writer.add_initializer(value.name, weight.tensor, {static_cast<const std::byte*>(weight.data), weight.bytes});
      }
      continue;
    }
    const RegionInput* seen = role == Region::Role::fixed ? nullptr : &*keyed++;
    if (is_fixed && seen != nullptr && seen->bytes) {
      writer.add_initializer(value.name, seen->tensor, std::as_bytes(std::span(*seen->bytes)));
      continue;
    }
    Shape shape = seen != nullptr ? seen->tensor.shape : value.shape.value();
    if (!is_fixed && seen != nullptr) shape.assign(shape.size(), -1);
    writer.add_input(value, shape);
    model.inputs.push_back({value.name, positions[i], {value.type, shape}});
  }
}

}  // namespace

ChildModel child_model(const Region& region, const Ports& ports, const Signature& signature, const Weights& weights,
                       bool is_fixed) {
  ChildModel model{.output_names = region.output_names(), .has_sure_shapes = is_fixed && !region.has_doubtful_shapes};
  model.output_positions = positions_among(ports.outputs, model.output_names);
  OnnxWriter writer;
  add_inputs(writer, model, region, ports, signature, weights, is_fixed);
  const std::vector<GraphValue>& values = region.graph.values;
  const auto declared = [&](ValueId id) { return is_fixed ? shape_to_declare(region, id) : std::nullopt; };
  for (const Node& node : region.graph.nodes) {
    hides_its_shape(node) ? add_spelled_out(writer, node, values) : writer.add_node(node, values);
    for (const ValueId id : node.outputs) {
      if (id == kAbsent || std::ranges::count(region.outputs, id) > 0) continue;
      if (const std::optional<Shape> shape = declared(id)) writer.declare(values[id], *shape);
    }
  }
  for (const ValueId id : region.outputs) writer.add_output(values[id], declared(id));
  model.onnx = std::move(writer).model(region.graph.opsets);
  return model;
}

ChildModel precompiled_child(std::string_view onnx, const Ports& ports) {
  ChildModel model{.output_names = ports.outputs,
                   .output_positions = positions_among(ports.outputs, ports.outputs),
                   .precompiled = onnx};
  for (size_t position = 0; position < ports.inputs.size(); ++position)
    model.inputs.push_back({ports.inputs[position], position});
  return model;
}

}  // namespace hexglass
