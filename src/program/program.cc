#include "program/program.h"

#include "base/error.h"

namespace hexglass {
namespace {

std::string describe_tensors(const Program& program, const std::vector<TensorId>& ids) {
  std::vector<std::string> items;
  for (const TensorId id : ids) {
    const Tensor& tensor = program.tensors[id];
    items.push_back(fmt::format("%{}:{}{}", id, tensor.constant ? "const " : "", format_as(tensor)));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

struct ParamPrinter {
  std::string operator()(const Constant& list) const { return fmt::format("[{}]", fmt::join(list.numbers(), ",")); }
  std::string operator()(auto scalar) const { return fmt::to_string(scalar); }
};

}  // namespace

Shape port_shape(const Shape& shape) {
  const int64_t merged = std::ssize(shape) - kMaxRank + 1;
  if (merged <= 1) return shape;
  Shape result(shape.begin() + merged - 1, shape.end());
  result[0] = element_count(shape, 0, merged);
  return result;
}

std::string describe(const Program& program, const Op& op) {
  std::string text = fmt::format("{} = {}({})", describe_tensors(program, op.outputs), op.type_name(),
                                 describe_tensors(program, op.inputs));
  for (const auto& [name, param] : op.params) text += fmt::format(" {}={}", name, std::visit(ParamPrinter{}, param));
  return text;
}

Digest digest_of(const Program& program) {
  std::string text;
  for (const auto* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) {
      text += fmt::format("{:?}{}{}=%{} ", port.name, port.host_type.value_or(ElementType::undefined), port.shape,
                          port.tensor);
      if (const auto& link = port.continues)
        text += fmt::format("after {} {} {} ", link->input, link->axis, link->is_placed);
    }
    text += '\n';
  }
  for (const Op& op : program.ops) {
    text += describe(program, op);
    for (const TensorId input : op.inputs) {
      if (const auto& constant = program.tensors[input].constant) text += fmt::to_string(constant->digest());
    }
    text += '\n';
  }
  return digest_of(text);
}

Program self_contained(Program program) {
  for (Tensor& tensor : program.tensors) {
    if (tensor.constant)
      tensor.constant = Constant::copy(tensor.constant->tensor(), tensor.constant->bytes().view.data());
  }
  return program;
}

std::optional<int64_t> weight_axis(const Op& op, int64_t weight_rank) {
  if (!has_trait(op.type, kHasWeights)) return std::nullopt;
  return op.type == OpType::FullyConnected ? 0 : weight_rank - 1;
}

}  // namespace hexglass
