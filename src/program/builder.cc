#include "program/builder.h"

#include <algorithm>

#include "base/error.h"

namespace hexglass {
namespace {

void check_operand(OpType op_type, const TensorType& tensor) {
  // The validator accepts an empty tensor, and the compiler then kills the process.
  require(element_count(tensor.shape) > 0, "it works on the empty tensor {}, and HTP has no empty tensors", tensor);
  require(tensor.bytes() <= UINT32_MAX, "it works on {}, and an HTP tensor must be under 4 GiB", tensor);
  require(std::ssize(tensor.shape) <= kMaxRank ||
              is_one_of(op_type, {OpType::Reshape, OpType::Conv3d, OpType::TransposeConv3d}),
          "it works on {}, and HTP takes at most {} axes", tensor, kMaxRank);
}

void check_unsigned(int64_t number) {
  require(number >= 0 && number <= INT32_MAX, "one of its settings is {}, and HTP takes 0 to {}", number, INT32_MAX);
}

}  // namespace

const Tensor& Value::tensor() const { return builder_->program().tensors[id_]; }

const Op* Value::made_by(OpType op_type) const {
  const Op* op = builder_->producer(id_);
  return op != nullptr && op->type == op_type ? op : nullptr;
}

std::vector<Value> Builder::inputs_of(const Op& op) {
  std::vector<Value> inputs;
  for (const TensorId id : op.inputs) inputs.push_back(value(id));
  return inputs;
}

Value Builder::tensor(TensorType type) {
  program_.tensors.push_back({std::move(type), std::nullopt, origin_});
  return value(static_cast<TensorId>(program_.tensors.size()) - 1);
}

Value Builder::constant(Constant data, std::optional<Encoding> encoding) {
  const Value result = tensor({data.type(), data.shape(), std::move(encoding)});
  program_.tensors.back().constant = std::move(data);
  return result;
}

std::vector<Value> Builder::emit_many(OpType op_type, const std::vector<Value>& inputs,
                                      const std::vector<TensorType>& outputs, Params params, std::string custom_name) {
  Op op{.type = op_type, .params = std::move(params), .origin = origin_, .custom_name = std::move(custom_name)};
  for (const Value& input : inputs) {
    check_operand(op.type, input.tensor());
    op.inputs.push_back(input.id());
  }
  std::vector<Value> results;
  for (const TensorType& output : outputs) {
    check_operand(op.type, output);
    results.push_back(tensor(output));
    op.outputs.push_back(results.back().id());
  }
  append(std::move(op));
  return results;
}

Value Builder::emit(OpType op_type, const std::vector<Value>& inputs, TensorType output, Params params) {
  return emit_many(op_type, inputs, {std::move(output)}, std::move(params)).front();
}

bool Builder::guard(std::string_view id) {
  const std::string_view known = guard_called(id).id;
  if (program_.guards.disabled.contains(known)) return false;
  program_.guards.fired.push_back(known);
  return true;
}

void Builder::append(Op op) {
  for (const TensorId output : op.outputs) producers_[output] = program_.ops.size();
  program_.ops.push_back(std::move(op));
}

void Builder::retract(size_t first) {
  for (; program_.ops.size() > first; program_.ops.pop_back()) {
    for (const TensorId output : program_.ops.back().outputs) producers_.erase(output);
  }
}

const Op* Builder::producer(TensorId id) const {
  const auto found = producers_.find(id);
  return found == producers_.end() ? nullptr : &program_.ops[found->second];
}

Param unsigned_param(int64_t number) {
  check_unsigned(number);
  return static_cast<uint32_t>(number);
}

Param unsigned_list(const std::vector<int64_t>& numbers) {
  std::ranges::for_each(numbers, check_unsigned);
  return Constant::of({ElementType::uint32, {std::ssize(numbers)}}, numbers);
}

Param unsigned_pairs(const std::vector<int64_t>& before, const std::vector<int64_t>& after) {
  std::vector<int64_t> numbers;
  for (size_t axis = 0; axis < before.size(); ++axis) numbers.insert(numbers.end(), {before[axis], after.at(axis)});
  return std::get<Constant>(unsigned_list(numbers)).reshaped({std::ssize(before), 2});
}

}  // namespace hexglass
