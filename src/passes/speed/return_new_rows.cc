// before: Concat(input, new rows) -> output
// after:  new rows -> output, which the host puts after the input's
//
// A decoder's cache then never leaves the NPU again, and its old rows keep all their digits.
#include <algorithm>

#include "passes/transforms.h"
#include "program/link.h"

namespace hexglass {

void return_new_rows(Program& program, PassContext& context) {
  // Less costs the NPU next to nothing.
  constexpr int64_t kFewestElements = 4096;
  std::map<TensorId, const Op*> producers;
  std::map<TensorId, int> readers;
  for (const Op& op : program.ops) {
    producers[op.outputs[0]] = &op;
    for (const TensorId id : op.inputs) ++readers[id];
  }
  const auto unshaped = [&](TensorId id) {
    return producers[id] != nullptr && producers[id]->type == OpType::Reshape ? producers[id]->inputs[0] : id;
  };
  std::optional<TensorId> last;
  for (Port& output : program.outputs) {
    const Op* op = producers[output.tensor];
    const bool is_placed = op != nullptr && op->type == OpType::UpdateCache;
    if (!is_placed && (op == nullptr || op->type != OpType::Concat || op->inputs.size() != 2)) continue;
    const auto input = std::ranges::find(program.inputs, op->inputs[0], &Port::tensor);
    const Tensor &whole = program.tensors[output.tensor], &past = program.tensors[op->inputs[0]],
                 &fresh = program.tensors[op->inputs[1]];
    if (input == program.inputs.end() || input->shape != past.shape || output.shape != whole.shape || fresh.constant ||
        is_wide_integer(whole.type) || element_count(past.shape) < kFewestElements ||
        past.with_shape({}) != whole.with_shape({}) || fresh.with_shape({}) != whole.with_shape({}))
      continue;
    // The host takes the old rows from an input of the graph, so something must still read that.
    if (readers[output.tensor] == 0 && --readers[op->inputs[0]] == 0) continue;
    if (is_placed && last && unshaped(*last) != unshaped(op->inputs[2])) continue;
    if (is_placed) last = op->inputs[2];
    const int64_t axis = is_placed ? 2 : std::get<uint32_t>(op->params.at("axis"));
    output.continues = {static_cast<size_t>(input - program.inputs.begin()), axis, fresh.shape[axis], is_placed};
    output.tensor = op->inputs[1];
    ++context.replacements;
  }
  if (last) program.outputs.push_back({kLastRowPort, *last, program.tensors[*last].shape});
  drop_unused(program);
}

}  // namespace hexglass
