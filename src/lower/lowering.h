#pragma once

#include <set>

#include "base/error.h"
#include "graph/graph.h"
#include "program/arithmetic.h"
#include "program/builder.h"
#include "program/movement.h"

namespace hexglass {

// What a lowering sees of its node. Values are in ONNX's layout and type, except that integers of every width arrive as
// int32, and get their own type back on the way out.
class Lowering {
 public:
  Lowering(const Graph& graph, const Node& node, Builder& builder, bool is_quantized);

  int opset() const { return node_.opset; }
  // Whether the float ops of this lowering are meant to become quantised ones. That needs a scale for each result, so
  // only one op may compute; and faults of FP16 need no guard.
  bool is_quantized() const { return is_quantized_; }

  bool has_input(size_t index) const { return node_.input(index) != kAbsent; }
  Value input(size_t index);
  std::optional<Value> optional_input(size_t index);
  std::vector<Value> inputs();
  // The input in the type that ONNX stores, for quantised ops and those that only pick elements.
  Value stored_input(size_t index);
  ElementType input_type(size_t index) const { return input_info(index).type; }
  const Shape& input_shape(size_t index) const { return input_info(index).shape.value(); }
  const std::optional<Encoding>& input_encoding(size_t index) const { return input_info(index).encoding; }
  bool is_constant_input(size_t index) const { return has_input(index) && input_info(index).constant; }
  // An input that HTP needs at compile time, as the model has it. `what` names it in the refusal.
  const Constant& constant_input(size_t index, std::string_view what) const;

  // Attributes, with ONNX's defaults. One that is never read makes the node a refusal.
  int64_t integer(const std::string& name, int64_t fallback);
  bool flag(const std::string& name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(const std::string& name, double fallback);
  std::string text(const std::string& name, const std::string& fallback);
  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& fallback = {});
  std::vector<double> reals(const std::string& name);
  std::vector<std::string> texts(const std::string& name);
  Constant tensor(const std::string& name, const Constant& fallback);
  const std::map<std::string, Attribute>& all_attributes();
  // Counted from the front.
  int64_t axis(const std::string& name, int64_t fallback, int64_t rank);
  // A list that was an attribute in early opsets and is a constant input in later ones; empty if it is neither.
  std::vector<int64_t> integers_or_input(const std::string& name, size_t index);
  // For attributes that have no bearing on the result, or whose effect is in the output's type and shape.
  void ignore(std::initializer_list<std::string> names) { read_.insert(names); }

  int64_t output_count() const { return std::ssize(node_.outputs); }
  bool has_output(size_t index) const { return node_.output(index) != kAbsent; }
  // Whether anything uses the output. A lowering need not give one that is not wanted.
  bool wants_output(size_t index) const;
  const Shape& output_shape(size_t index = 0) const;
  ElementType output_type(size_t index = 0) const;
  TensorType stored_output(size_t index) const;
  const std::optional<Encoding>& output_encoding(size_t index) const { return output_info(index).encoding; }
  // `value` is of output_type() or of the stored type.
  void output(size_t index, Value value);

  Value constant(Constant data, std::optional<Encoding> encoding = std::nullopt) {
    return builder_.constant(std::move(data), std::move(encoding));
  }
  Value emit(OpType op_type, const std::vector<Value>& inputs, TensorType output, Params params = {}) {
    return builder_.emit(op_type, inputs, std::move(output), std::move(params));
  }

  // Refuses the node if the lowering overlooked an attribute or a wanted output.
  void finish() const;

 private:
  template <typename T>
  T attribute(const std::string& name, const T& fallback);
  const GraphValue& input_info(size_t index) const;
  const GraphValue& output_info(size_t index) const;

  const Graph& graph_;
  const Node& node_;
  Builder& builder_;
  bool is_quantized_;
  std::map<ValueId, Value> inputs_;
  std::map<ValueId, Value> stored_inputs_;
  std::set<std::string> read_;
  std::set<size_t> given_;
};

// Counts a negative axis from the end, and refuses one that is out of range.
int64_t normalized_axis(int64_t axis, int64_t rank);
// The same for several; sorted, each once.
Axes normalized_axes(Axes axes, int64_t rank);

}  // namespace hexglass
