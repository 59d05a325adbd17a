// before: [3, 1] -> Tile -> [3, 40] -> Subtract from a number
// after:  [3, 1] -> Subtract from a number -> Tile -> [3, 40]
//
// The compiler takes a Tile of the last axis for a broadcast and drops it, even if no other operand has that length.
#include "passes/guards/rules.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// The same with one element on its last axis, if all of them are copies of that.
std::optional<Value> single_column(Value x) {
  if (x.rank() == 0 || x.dim(-1) == 1) return x;
  const Op* tiling = x.made_by(OpType::Tile);
  if (tiling == nullptr) return {};
  const Value source = x.builder().value(tiling->inputs[0]);
  if (source.dim(-1) != 1) return {};
  Shape repeats = tiling->integers("multiples");
  repeats.back() = 1;
  return tile(source, repeats);
}

}  // namespace

void tile_afterwards(Program& program, PassContext& context) {
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const Value y = builder.value(op.outputs[0]);
    const bool is_affected = op.type == OpType::ElementWiseSubtract || op.type == OpType::ElementWiseMultiply ||
                             (y.encoding() && has_trait(op.type, kElementwise) && op.inputs.size() == 2);
    if (!is_affected || y.rank() == 0 || y.dim(-1) == 1) return {};
    const std::optional<Value> a = single_column(builder.value(op.inputs[0])),
                               b = single_column(builder.value(op.inputs[1]));
    if (!a || !b || !builder.guard("tiled_column")) return {};
    const Value column = builder.emit(op.type, {*a, *b}, y.tensor().with_shape(broadcast(a->shape(), b->shape())));
    return {expand(column, y.shape())};
  });
}

}  // namespace hexglass
