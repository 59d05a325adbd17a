#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/constant.h"
#include "base/origin.h"

namespace hexglass {

// A value's position in its Graph.
using ValueId = int;
// An optional input or output that is left out, or the producer of a value that has none.
constexpr int kAbsent = -1;

// A serialised GraphProto, with its own weights.
struct Subgraph {
  Bytes proto;
};

// monostate stands for what was not imported.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                               std::vector<std::string>, Constant, Subgraph>;

struct GraphValue {
  std::string name;
  // `undefined` for what is not a tensor.
  ElementType type = ElementType::undefined;
  // Nothing if even the rank is unknown. A dimension that is not fixed is negative.
  std::optional<Shape> shape;
  // The name of each dimension that is not fixed, where it has one.
  std::vector<std::string> symbols;
  std::optional<Constant> constant;
  // See annotate_quantization.
  std::optional<Encoding> encoding;
  bool is_graph_output = false;
  // See correct_shapes.
  bool is_misinferred = false;
  // See mark_masks.
  bool is_mask = false;
  NodeId producer = kAbsent;
  std::vector<NodeId> consumers;

  bool is_static() const;
  bool is_empty() const { return is_static() && element_count(shape.value()) == 0; }
  bool is_used() const { return is_graph_output || !consumers.empty(); }
  // "float32[batch,3,?]"
  std::string describe() const;
};

struct Node {
  std::string name;
  std::string op_type;
  // Empty for ONNX's own operators.
  std::string domain;
  // The opset in which this form of the operator appeared.
  int opset = 0;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // What the node's subgraphs read from this graph.
  std::vector<ValueId> implicit_inputs;
  std::map<std::string, Attribute> attributes;
  // The execution provider that already has this node, if any.
  std::string provider;
  // What is lowered in the node's place, if anything. For an If whose branches were imported: the nodes of both, then
  // an If that has the condition as its first input, followed by each output's two candidates.
  std::vector<Node> steps;
  // Whether it stands for a pattern. A scalar in that may have a high rank, and so put axes in front of the result.
  bool is_fused = false;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  ValueId output(size_t index) const { return index < outputs.size() ? outputs[index] : kAbsent; }

  // Null if the attribute is missing or of another kind.
  template <typename T>
  const T* attribute(const std::string& key) const {
    const auto found = attributes.find(key);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }
};

// An ONNX graph, with its nodes in topological order. Its constants are views of the host's memory.
struct Graph {
  // Empty for the main graph; else the name of the node whose subgraph this is.
  std::string parent;
  std::vector<Node> nodes;
  std::vector<GraphValue> values;
  // The version of each domain.
  std::map<std::string, int> opsets;

  // Appends a node, and records it as the producer and consumer of its values.
  void add(Node node);
  // The nodes that produce this one's inputs.
  std::vector<NodeId> predecessors(NodeId node) const;
  // Whether anything but `members` (sorted) needs the value.
  bool escapes(ValueId value, const std::vector<NodeId>& members) const;
};

}  // namespace hexglass
