#include "plugin/import.h"

#include <unordered_map>

#include "base/error.h"
#include "base/weights.h"
#include "graph/onnx_writer.h"
#include "graph/quantization.h"
#include "graph/shape_corrections.h"

namespace hexglass {
namespace {

template <typename T>
T single_value(const Ort::ConstOpAttr& attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename T>
std::vector<T> list_value(const Ort::ConstOpAttr& attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

Attribute import_attribute(const Ort::ConstOpAttr& attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  // It fails for the kinds that ONNX Runtime's interface lacks.
  if (!Ort::Status(Ort::GetApi().OpAttr_GetType(attribute, &type)).IsOK()) return {};
  switch (type) {
    case ORT_OP_ATTR_INT: return single_value<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return double{single_value<float>(attribute)};
    case ORT_OP_ATTR_STRING: return single_value<std::string>(attribute);
    case ORT_OP_ATTR_INTS: return list_value<int64_t>(attribute);
    case ORT_OP_ATTR_STRINGS: return list_value<std::string>(attribute);
    case ORT_OP_ATTR_FLOATS: {
      const std::vector<float> numbers = list_value<float>(attribute);
      return std::vector<double>(numbers.begin(), numbers.end());
    }
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      if (!attribute.GetTensorAttributeAsOrtValue(tensor).IsOK()) return {};
      return Constant::copy(tensor_type_of(tensor.GetConst()), tensor.GetTensorRawData());
    }
    default: return {};
  }
}

GraphValue import_value(const Ort::ConstValueInfo& source) {
  GraphValue value{.name = source.GetName(), .is_graph_output = source.IsGraphOutput()};
  Ort::ConstValue data{nullptr};
  if (source.IsConstantInitializer()) Ort::ThrowOnError(source.GetInitializer(data));
  if (data != nullptr && data.IsTensor()) {
    value.constant = view_of_onnx(tensor_type_of(data), data.GetTensorRawData());
    value.type = tensor_type_of(data).type;
    value.shape = value.constant->shape();
    return value;
  }
  const OrtTypeInfo* type = nullptr;
  const bool has_type = Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(source, &type)).IsOK() && type != nullptr;
  if (!has_type || Ort::ConstTypeInfo(type).GetONNXType() != ONNX_TYPE_TENSOR) return value;
  const Ort::ConstTensorTypeAndShapeInfo tensor = Ort::ConstTypeInfo(type).GetTensorTypeAndShapeInfo();
  value.type = static_cast<ElementType>(tensor.GetElementType());
  if (tensor.HasShape()) {
    value.shape = tensor.GetShape();
    for (const char* symbol : tensor.GetSymbolicDimensions())
      value.symbols.emplace_back(symbol != nullptr ? symbol : "");
  }
  return value;
}

std::string name_of(const Ort::ConstNode& node) {
  std::string name = node.GetName();
  for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
    if (name.empty() && output != nullptr) name = output.GetName();
  }
  return name;
}

class Importer {
 public:
  explicit Importer(Branches branches) : branches_(branches) {}

  Graph import(const Ort::ConstGraph& source) && {
    if (const Ort::ConstNode parent = source.GetParentNode(); parent != nullptr) graph_.parent = name_of(parent);
    Scope scope;
    for (const Ort::ConstNode& node : source.GetNodes()) graph_.add(import_node(node, scope));
    for (const Ort::OperatorSet& set : source.GetOperatorSets())
      graph_.opsets[set.domain] = static_cast<int>(set.version);
    correct_shapes(graph_);
    annotate_quantization(graph_);
    return std::move(graph_);
  }

 private:
  struct Scope {
    std::unordered_map<std::string, ValueId> ids;
    // Set in a branch, whose own names may recur in other branches.
    std::string prefix;
  };

  std::vector<ValueId> import_values(const std::vector<Ort::ConstValueInfo>& values, Scope& scope) {
    std::vector<ValueId> result;
    for (const Ort::ConstValueInfo& value : values) {
      result.push_back(value == nullptr ? kAbsent
                                        : scope.ids.emplace(value.GetName(), graph_.values.size()).first->second);
      if (result.back() != std::ssize(graph_.values)) continue;
      GraphValue& added = graph_.values.emplace_back(import_value(value));
      if (scope.prefix.empty()) continue;
      added.name.insert(0, scope.prefix);
      added.is_graph_output = false;
      // The outermost If, which is the next node to be added.
      added.consumers = {static_cast<NodeId>(graph_.nodes.size())};
    }
    return result;
  }

  Node import_node(const Ort::ConstNode& from, Scope& scope) {
    Node node{.name = name_of(from),
              .op_type = from.GetOperatorType(),
              .domain = from.GetDomain(),
              .opset = from.GetSinceVersion(),
              .inputs = import_values(from.GetInputs(), scope),
              .outputs = import_values(from.GetOutputs(), scope),
              .implicit_inputs = import_values(from.GetImplicitInputs(), scope)};
    // Not GetEpName(), which makes a string of a null pointer.
    const char* provider = nullptr;
    Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(from, &provider));
    if (provider != nullptr) node.provider = provider;
    for (const Ort::ConstOpAttr& attribute : from.GetAttributes()) {
      node.attributes[attribute.GetName()] = import_attribute(attribute);
    }
    if (branches_ != Branches::ignored && node.op_type == "If" && node.domain.empty() && node.provider.empty())
      node.steps = import_branches(from, node, scope);
    if (scope.prefix.empty() && !node.steps.empty()) add_subgraphs(from, node);
    return node;
  }

  static void add_subgraphs(const Ort::ConstNode& from, Node& node) {
    for (const auto& [attribute, subgraph] : from.GetSubgraphs())
      node.attributes[attribute] = Importer(Branches::ignored).serialised(subgraph);
  }

  Subgraph serialised(const Ort::ConstGraph& source) && {
    OnnxWriter writer;
    Scope scope;
    for (const Ort::ConstNode& from : source.GetNodes()) {
      Node node = import_node(from, scope);
      add_subgraphs(from, node);
      writer.add_node(node, graph_.values);
    }
    for (const Ort::ConstValueInfo& initializer : source.GetInitializers()) {
      Ort::ConstValue data{nullptr};
      Ort::ThrowOnError(initializer.GetInitializer(data));
      writer.add_initializer(initializer.GetName(), tensor_type_of(data),
                             {static_cast<const std::byte*>(data.GetTensorRawData()), data.GetTensorSizeInBytes()});
    }
    for (const ValueId id : import_values(source.GetInputs(), scope))
      writer.add_input(graph_.values[id], graph_.values[id].shape);
    for (const ValueId id : import_values(source.GetOutputs(), scope))
      writer.add_output(graph_.values[id], graph_.values[id].shape);
    return std::move(writer).subgraph();
  }

  std::vector<Node> import_branches(const Ort::ConstNode& from, const Node& node, const Scope& outer) {
    std::vector<Node> steps;
    std::map<std::string, std::vector<ValueId>> results;
    for (const auto& [attribute, branch] : from.GetSubgraphs()) {
      Scope scope{.prefix = fmt::format("{}{}/{}/", outer.prefix, graph_.values[node.outputs.at(0)].name, attribute)};
      for (const Ort::ConstValueInfo& value : from.GetImplicitInputs())
        scope.ids[value.GetName()] = outer.ids.at(value.GetName());
      for (const Ort::ConstNode& inner : branch.GetNodes()) {
        const Node step = import_node(inner, scope);
        if (step.steps.empty()) steps.push_back(step);
        steps.insert(steps.end(), step.steps.begin(), step.steps.end());
      }
      results[attribute] = import_values(branch.GetOutputs(), scope);
    }
    Node& choice =
        steps.emplace_back(Node{node.name, node.op_type, node.domain, node.opset, node.inputs, node.outputs});
    for (size_t i = 0; i < node.outputs.size(); ++i)
      choice.inputs.insert(choice.inputs.end(), {results["then_branch"].at(i), results["else_branch"].at(i)});
    return steps;
  }

  Branches branches_;
  Graph graph_;
};

// The model's file and its external data, as far as ONNX Runtime knows them.
std::vector<std::filesystem::path> files_of(const Ort::ConstGraph& source) {
  const std::filesystem::path model = source.GetModelPath();
  std::vector files = {model};
  for (const Ort::ConstValueInfo& initializer : source.GetInitializers()) {
    Ort::ExternalInitializerInfo external{nullptr};
    Ort::ThrowOnError(initializer.GetExternalInitializerInfo(external));
    if (external != nullptr) files.push_back(model.parent_path() / external.GetFilePath());
  }
  return files;
}

}  // namespace

TensorType tensor_type_of(const Ort::ConstValue& value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  return {static_cast<ElementType>(info.GetElementType()), info.GetShape()};
}

HostGraph import_graph(const Ort::ConstGraph& source, Branches branches) {
  return {Importer(branches).import(source), source.GetName(), files_of(source)};
}

}  // namespace hexglass
