// before: a = Transpose(x); b = Transpose(x); Add(a, b)
// after:  a = Transpose(x); Add(a, a)
//
// Equal constants become one tensor too, so a weight that two nodes share is compiled once.
#include <fmt/ranges.h>

#include <unordered_map>

#include "passes/transforms.h"
#include "program/link.h"

namespace hexglass {
namespace {

void merge_constants(Program& program) {
  std::unordered_map<std::string, TensorId> first_seen;
  for (Op& op : program.ops) {
    for (TensorId& input : op.inputs) {
      const Tensor& tensor = program.tensors[input];
      if (!tensor.constant) continue;
      input =
          first_seen.emplace(fmt::format("{} {}", format_as(tensor), tensor.constant->digest()), input).first->second;
    }
  }
}

// All that decides an op's results: the op as printed, with its outputs' types in place of their numbers.
std::string signature(const Program& program, Op op) {
  std::string results;
  for (const TensorId output : op.outputs) results += format_as(program.tensors[output]);
  op.outputs.clear();
  return results + describe(program, op);
}

}  // namespace

void merge_duplicates(Program& program, PassContext& context) {
  merge_constants(program);
  drop_unused(program);
  std::unordered_map<std::string, std::vector<TensorId>> first_seen;
  apply_rule(program, context, [&](Builder& builder, const Op& op) {
    const auto [entry, is_new] = first_seen.emplace(signature(program, op), op.outputs);
    std::vector<Value> earlier;
    if (!is_new) {
      for (const TensorId id : entry->second) earlier.push_back(builder.value(id));
    }
    return earlier;
  });
}

}  // namespace hexglass
