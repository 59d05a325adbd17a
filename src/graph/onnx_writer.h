// Writes ONNX's own format, in which ONNX Runtime takes nodes back with all their attributes.
#pragma once

#include <set>

#include "base/protobuf.h"
#include "graph/graph.h"

namespace hexglass {

// A serialised TensorProto. `data` is in ONNX's layout.
std::string onnx_tensor(const std::string& name, const TensorType& tensor, std::span<const std::byte> data);
// The bytes by which a TensorProto shows its name.
std::string onnx_tensor_name(const std::string& name);

class OnnxWriter {
 public:
  // With no shape, not even the rank is declared. A negative extent is left open.
  void add_input(const GraphValue& value, const std::optional<Shape>& shape);
  void add_output(const GraphValue& value, const std::optional<Shape>& shape);
  void declare(const GraphValue& value, const Shape& shape);
  void add_initializer(const std::string& name, const TensorType& tensor, std::span<const std::byte> data);
  // `values` are those that the node refers to.
  void add_node(const Node& node, const std::vector<GraphValue>& values);

  Subgraph subgraph() &&;
  std::string model(const std::map<std::string, int>& opsets) &&;

 private:
  ProtoMessage graph_;
  std::set<std::string> node_names_;
};

}  // namespace hexglass
