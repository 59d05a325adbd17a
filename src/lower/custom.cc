// An op of one of the user's op packages, which gets the node's inputs, outputs and attributes as they are.
#include "lower/custom.h"

#include "lower/registry.h"

namespace hexglass {
namespace {

constexpr const char* kTypeAttribute = "hexglass.type";

struct ParamOfAttribute {
  const std::string& name;

  Param operator()(int64_t number) const {
    require(fits_int32(number), "its attribute '{}' is {}, which does not fit 32 bits", name, number);
    return number < 0 ? Param(static_cast<int32_t>(number)) : unsigned_param(number);
  }
  Param operator()(double number) const { return static_cast<float>(number); }
  Param operator()(const std::vector<int64_t>& numbers) const { return unsigned_list(numbers); }
  Param operator()(const std::vector<double>& numbers) const {
    return Constant::of({ElementType::float32, {std::ssize(numbers)}}, numbers);
  }
  Param operator()(const Constant& tensor) const { return tensor; }
  Param operator()(const auto& /*other*/) const { refuse("its attribute '{}' is no number or list of numbers", name); }
};

void lower_package_op(Lowering& op) {
  Params params;
  for (const auto& [name, attribute] : op.all_attributes()) {
    if (name != kTypeAttribute) params[name] = std::visit(ParamOfAttribute{name}, attribute);
  }
  std::vector<TensorType> types;
  for (int64_t index = 0; index < op.output_count(); ++index)
    types.push_back({op.output_type(index), op.output_shape(index)});
  Builder& builder = op.input(0).builder();
  const std::vector<Value> results =
      builder.emit_many(OpType::Custom, op.inputs(), types, params, op.text(kTypeAttribute, ""));
  for (size_t index = 0; index < results.size(); ++index) op.output(index, results[index]);
}

}  // namespace

void assign_package_ops(Graph& graph, const std::map<std::string, std::string>& types) {
  for (Node& node : graph.nodes) {
    if (!types.contains(node.op_type)) continue;
    Node step = node;
    step.op_type = "PackageOp";
    step.domain = kInternalDomain;
    step.opset = 1;
    step.attributes[kTypeAttribute] = types.at(node.op_type);
    node.steps = {step};
  }
}

Operators custom_operators() { return {{"hexglass.PackageOp", lower_package_op}}; }

}  // namespace hexglass
