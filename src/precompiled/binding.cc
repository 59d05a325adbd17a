#include "precompiled/binding.h"

#include <algorithm>

#include "base/text.h"

namespace hexglass {
namespace {

qnn::Endpoint endpoint_for(const GraphValue& value, const qnn::StoredTensor& tensor) {
  if (tensor.is_dynamic) fail("its tensor '{}' has no fixed shape", tensor.name);
  const Shape stored_shape(tensor.dimensions.begin(), tensor.dimensions.end());
  const Shape shape = value.is_static() ? value.shape.value() : stored_shape;
  const bool holds_floats = tensor.type_name().starts_with("float");
  if (element_count(shape) != element_count(stored_shape) || element_size(value.type) != tensor.element_size() ||
      is_float(value.type) != holds_floats) {
    fail("the model's '{}' is {}, but the binary's '{}' is {}[{}]", value.name, value.describe(), tensor.name,
         tensor.type_name(), fmt::join(tensor.dimensions, ","));
  }
  return {value.name, {value.type, shape}};
}

std::vector<qnn::Endpoint> bind_side(const Log& log, const Graph& graph, std::vector<ValueId> free,
                                     const ContextNode& context, const std::vector<qnn::StoredTensor>& tensors,
                                     std::string_view side) {
  std::erase(free, kAbsent);
  const auto take = [&](const std::string& name) {
    const auto found = std::ranges::find(free, name, [&](ValueId id) { return graph.values[id].name; });
    if (found == free.end()) return kAbsent;
    // Only this place: ONNX Runtime may have merged two equal inputs into one that the node now reads twice.
    const ValueId id = *found;
    free.erase(found);
    return id;
  };
  std::vector<ValueId> bound;
  for (const qnn::StoredTensor& tensor : tensors) {
    const auto renamed = context.value_names.find(tensor.name);
    const ValueId id = renamed == context.value_names.end() ? kAbsent : take(renamed->second);
    bound.push_back(id != kAbsent ? id : take(tensor.name));
  }
  // A node may have inputs that its graph does not use, but then no position can be trusted.
  const auto unnamed = std::ranges::count(bound, kAbsent);
  if (unnamed != std::ssize(free) && (unnamed > 0 || side == "output")) {
    fail("the node and its graph do not have the same {}s", side);
  }
  std::vector<qnn::Endpoint> endpoints;
  for (size_t i = 0, next = 0; i < tensors.size(); ++i) {
    const GraphValue& value = graph.values[bound[i] != kAbsent ? bound[i] : free[next++]];
    endpoints.push_back(endpoint_for(value, tensors[i]));
    if (bound[i] != kAbsent) continue;
    log.write(Severity::warning, fmt::format("The precompiled graph's {} '{}' is taken to be '{}', by position alone.",
                                             side, printable(tensors[i].name), printable(value.name)));
  }
  return endpoints;
}

}  // namespace

qnn::Endpoints bind_values(const Log& log, const Graph& graph, const Node& node, const ContextNode& context,
                           const qnn::StoredGraph& stored) {
  qnn::Endpoints endpoints{bind_side(log, graph, node.inputs, context, stored.inputs, "input"),
                           bind_side(log, graph, node.outputs, context, stored.outputs, "output")};
  for (size_t i = 0; i < stored.outputs.size(); ++i) {
    endpoints.outputs[i].is_widened_half = endpoints.outputs[i].tensor.type == ElementType::float32 &&
                                           std::ranges::count(context.notes.exact_outputs, stored.outputs[i].name) == 0;
  }
  return endpoints;
}

}  // namespace hexglass
