#pragma once

#include "program/program.h"

namespace hexglass {

class Builder;

// A tensor of a program that is being built. Cheap to copy.
class Value {
 public:
  Value(Builder& builder, TensorId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  TensorId id() const { return id_; }
  const Tensor& tensor() const;
  ElementType type() const { return tensor().type; }
  const Shape& shape() const { return tensor().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  int64_t size() const { return element_count(shape()); }
  // A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return shape().at(axis < 0 ? axis + rank() : axis); }
  const std::optional<Constant>& constant() const { return tensor().constant; }
  const std::optional<Encoding>& encoding() const { return tensor().encoding; }
  // The op that computes this value, if it is of that type. Valid until the next op is emitted.
  const Op* made_by(OpType op_type) const;

 private:
  Builder* builder_;
  TensorId id_;
};

// Appends ops and tensors to a program, and gives each the current origin.
class Builder {
 public:
  explicit Builder(Program& program) : program_(program) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Program& program() { return program_; }
  void set_origin(std::vector<NodeId> nodes) { origin_.nodes = std::move(nodes); }

  Value value(TensorId id) { return {*this, id}; }
  std::vector<Value> inputs_of(const Op& op);
  Value tensor(TensorType type);
  Value constant(Constant data, std::optional<Encoding> encoding = std::nullopt);

  // Refuses tensors on which the backend would crash or that it cannot address.
  std::vector<Value> emit_many(OpType op_type, const std::vector<Value>& inputs, const std::vector<TensorType>& outputs,
                               Params params = {}, std::string custom_name = {});
  Value emit(OpType op_type, const std::vector<Value>& inputs, TensorType output, Params params = {});

  // To be asked last, once a graph is known to meet the fault: `if (is_affected && builder.guard("id"))`. Records that
  // the guard has fired, unless it is disabled.
  bool guard(std::string_view id);

  // Appends an op whose tensors are already in the program.
  void append(Op op);
  // Takes back the ops from position `first` on.
  void retract(size_t first);
  const Op* producer(TensorId id) const;

 private:
  Program& program_;
  Origin origin_;
  std::map<TensorId, size_t> producers_;
};

// A parameter that is one unsigned number, a list of them, or a list of (before, after) pairs.
Param unsigned_param(int64_t number);
Param unsigned_list(const std::vector<int64_t>& numbers);
Param unsigned_pairs(const std::vector<int64_t>& before, const std::vector<int64_t>& after);

}  // namespace hexglass
