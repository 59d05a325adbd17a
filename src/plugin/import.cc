#include "plugin/import.h"

#include <unordered_map>

#include "base/weights.h"
#include "graph/quantization.h"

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
    value.constant = view_of(data);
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

}  // namespace

TensorType tensor_type_of(const Ort::ConstValue& value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  return {static_cast<ElementType>(info.GetElementType()), info.GetShape()};
}

Constant view_of(const Ort::ConstValue& value) {
  const TensorType tensor = tensor_type_of(value);
  if (!is_4_bit(tensor.type)) return Constant::view(tensor, value.GetTensorRawData());
  const Constant packed =
      Constant::view({ElementType::uint8, {(element_count(tensor.shape) + 1) / 2}}, value.GetTensorRawData());
  return unpacked(packed, tensor.shape, tensor.type == ElementType::int4);
}

Graph import_graph(const Ort::ConstGraph& source) {
  Graph graph;
  if (const Ort::ConstNode parent = source.GetParentNode(); parent != nullptr) graph.parent = name_of(parent);

  std::unordered_map<std::string, ValueId> ids;
  const auto import_values = [&](const std::vector<Ort::ConstValueInfo>& values) {
    std::vector<ValueId> result;
    for (const Ort::ConstValueInfo& value : values) {
      if (value == nullptr) {
        result.push_back(kAbsent);
        continue;
      }
      const auto [entry, is_new] = ids.emplace(value.GetName(), graph.values.size());
      if (is_new) graph.values.push_back(import_value(value));
      result.push_back(entry->second);
    }
    return result;
  };

  for (const Ort::ConstNode& from : source.GetNodes()) {
    Node node{.name = name_of(from),
              .op_type = from.GetOperatorType(),
              .domain = from.GetDomain(),
              .opset = from.GetSinceVersion(),
              .inputs = import_values(from.GetInputs()),
              .outputs = import_values(from.GetOutputs()),
              .implicit_inputs = import_values(from.GetImplicitInputs())};
    // Not GetEpName(), which makes a string of a null pointer.
    const char* provider = nullptr;
    Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(from, &provider));
    if (provider != nullptr) node.provider = provider;
    for (const Ort::ConstOpAttr& attribute : from.GetAttributes()) {
      node.attributes[attribute.GetName()] = import_attribute(attribute);
    }
    graph.add(std::move(node));
  }
  annotate_quantization(graph);
  return graph;
}

}  // namespace hexglass
