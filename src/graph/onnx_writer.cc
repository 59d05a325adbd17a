#include "graph/onnx_writer.h"

#include "base/error.h"

namespace hexglass {
namespace {

// The numbers of the fields in onnx.proto.
enum ModelField { kIrVersion = 1, kModelGraph = 7, kOpsetImport = 8 };
enum GraphField { kNode = 1, kGraphName = 2, kInitializer = 5, kGraphInput = 11, kGraphOutput = 12, kValueInfo = 13 };
enum NodeField { kNodeInput = 1, kNodeOutput = 2, kNodeName = 3, kOpType = 4, kNodeAttribute = 5, kDomain = 7 };
enum TensorField { kDims = 1, kDataType = 2, kTensorName = 8, kRawData = 9 };

struct AttributeWriter {
  // An attribute of type N has its value in the field N + 1.
  enum Type { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };
  static constexpr int kNameField = 1, kTypeField = 20;

  const std::string& name;

  ProtoMessage start(Type type) const { return ProtoMessage().text(kNameField, name).integer(kTypeField, type); }

  ProtoMessage operator()(int64_t number) const { return start(kInt).integer(kInt + 1, number); }
  ProtoMessage operator()(double number) const { return start(kFloat).real(kFloat + 1, static_cast<float>(number)); }
  ProtoMessage operator()(const std::string& text) const { return start(kString).text(kString + 1, text); }
  ProtoMessage operator()(const Constant& tensor) const {
    return start(kTensor).text(kTensor + 1, onnx_tensor(name, tensor.tensor(), tensor.bytes().view));
  }
  ProtoMessage operator()(const Subgraph& graph) const { return start(kGraph).bytes(kGraph + 1, graph.proto.view); }
  ProtoMessage operator()(const std::vector<int64_t>& numbers) const {
    ProtoMessage attribute = start(kInts);
    for (const int64_t number : numbers) attribute.integer(kInts + 1, number);
    return attribute;
  }
  ProtoMessage operator()(const std::vector<double>& numbers) const {
    ProtoMessage attribute = start(kFloats);
    for (const double number : numbers) attribute.real(kFloats + 1, static_cast<float>(number));
    return attribute;
  }
  ProtoMessage operator()(const std::vector<std::string>& texts) const {
    ProtoMessage attribute = start(kStrings);
    for (const std::string& text : texts) attribute.text(kStrings + 1, text);
    return attribute;
  }
  ProtoMessage operator()(std::monostate /*unread*/) const { fail("The attribute '{}' cannot be made again.", name); }
};

// ValueInfoProto{name, TypeProto{Tensor{elem_type, TensorShapeProto{Dimension{dim_value}...}}}}
ProtoMessage value_info(const GraphValue& value, const std::optional<Shape>& shape) {
  ProtoMessage tensor, extents, info;
  tensor.integer(1, static_cast<int64_t>(value.type));
  for (const int64_t extent : shape.value_or(Shape()))
    extents.message(1, extent < 0 ? ProtoMessage() : ProtoMessage().integer(1, extent));
  if (shape) tensor.message(2, extents);
  info.text(1, value.name);
  return value.type == ElementType::undefined ? info : info.message(2, ProtoMessage().message(1, tensor));
}

}  // namespace

std::string onnx_tensor(const std::string& name, const TensorType& tensor, std::span<const std::byte> data) {
  if (!fits_int32(std::ssize(data))) fail("'{}' is {}, and a TensorProto holds less than 2 GiB", name, tensor);
  ProtoMessage proto;
  for (const int64_t extent : tensor.shape) proto.integer(kDims, extent);
  proto.integer(kDataType, static_cast<int64_t>(tensor.type)).text(kTensorName, name).bytes(kRawData, data);
  return std::move(proto).encoded();
}

std::string onnx_tensor_name(const std::string& name) { return ProtoMessage().text(kTensorName, name).encoded(); }

void OnnxWriter::add_input(const GraphValue& value, const std::optional<Shape>& shape) {
  graph_.message(kGraphInput, value_info(value, shape));
}

void OnnxWriter::add_output(const GraphValue& value, const std::optional<Shape>& shape) {
  graph_.message(kGraphOutput, value_info(value, shape));
}

void OnnxWriter::declare(const GraphValue& value, const Shape& shape) {
  graph_.message(kValueInfo, value_info(value, shape));
}

void OnnxWriter::add_initializer(const std::string& name, const TensorType& tensor, std::span<const std::byte> data) {
  graph_.text(kInitializer, onnx_tensor(name, tensor, data));
}

void OnnxWriter::add_node(const Node& node, const std::vector<GraphValue>& values) {
  ProtoMessage proto;
  for (const ValueId id : node.inputs) proto.text(kNodeInput, id == kAbsent ? "" : values[id].name);
  for (const ValueId id : node.outputs) proto.text(kNodeOutput, id == kAbsent ? "" : values[id].name);
  // A node that is called after its output may share that name with another, which a model must not.
  if (node_names_.insert(node.name).second) proto.text(kNodeName, node.name);
  proto.text(kOpType, node.op_type).text(kDomain, node.domain);
  for (const auto& [name, value] : node.attributes)
    proto.message(kNodeAttribute, std::visit(AttributeWriter{name}, value));
  graph_.message(kNode, proto);
}

Subgraph OnnxWriter::subgraph() && {
  graph_.text(kGraphName, "branch");
  return {Bytes::of(std::move(graph_).encoded())};
}

std::string OnnxWriter::model(const std::map<std::string, int>& opsets) && {
  constexpr int kIrWithFourBits = 10;
  ProtoMessage proto;
  proto.integer(kIrVersion, kIrWithFourBits).message(kModelGraph, graph_.text(kGraphName, "piece"));
  for (const auto& [domain, version] : opsets)
    proto.message(kOpsetImport, ProtoMessage().text(1, domain).integer(2, version));
  return std::move(proto).encoded();
}

}  // namespace hexglass
