// before: Add(x [2, 64, C], positions [1, 64, C]) -> LayerNorm
// after:  Add(x, Tile(positions) [2, 64, C]) -> LayerNorm
//
// For a LayerNorm the compiler folds an image of few lines into more, and then does so in the ops around it. An operand
// that has one line for all is folded alike, and so only the first line gets the right one.
#include <algorithm>
#include <set>

#include "passes/guards/rules.h"
#include "program/movement.h"

namespace hexglass {
namespace {

bool has_few_long_lines(Value x) {
  return x.rank() > 2 && x.dim(-3) > 1 && x.dim(-3) < kTileSide && x.dim(-2) > kTileSide && x.dim(-2) % kTileSide == 0;
}

// The tensors that the fold of a LayerNorm can reach.
std::set<TensorId> folded_for_norms(const Program& program) {
  std::set<TensorId> folded;
  for (size_t index = program.ops.size(); index-- > 0;) {
    const Op& op = program.ops[index];
    const bool passes_fold = has_trait(op.type, kElementwise) || has_trait(op.type, kRearranges) ||
                             is_one_of(op.type, {OpType::Cast, OpType::Conv2d, OpType::FullyConnected});
    if (op.type == OpType::LayerNorm || (passes_fold && folded.contains(op.outputs[0])))
      folded.insert(op.inputs.begin(), op.inputs.end());
  }
  return folded;
}

}  // namespace

void repeat_before_norms(Program& program, PassContext& context) {
  const std::set<TensorId> folded = folded_for_norms(program);
  apply_guard(program, context, [&](Builder& builder, const Op& op) -> std::vector<Value> {
    const Value y = builder.value(op.outputs[0]);
    if (!has_trait(op.type, kElementwise) || !has_few_long_lines(y) || !folded.contains(y.id())) return {};
    std::vector<Value> inputs = builder.inputs_of(op);
    for (Value& x : inputs) {
      Shape shape = padded_to_rank(x.shape(), y.rank());
      int64_t& lines = shape[y.rank() - 3];
      if (lines > 1 || shape[y.rank() - 2] == 1 || !builder.guard("broadcast_before_norm")) continue;
      lines = y.dim(-3);
      x = expand(x, shape);
    }
    if (std::ranges::equal(inputs, op.inputs, {}, &Value::id)) return {};
    return {builder.emit(op.type, inputs, y.tensor(), op.params)};
  });
}

}  // namespace hexglass
