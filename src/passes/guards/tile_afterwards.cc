// before: [3, 1] -> Tile -> [3, 40] -> Subtract from a number
// after:  [3, 1] -> Subtract from a number -> Tile -> [3, 40]
//
// The compiler takes a Tile of the last axis for a broadcast and drops it, even if no other operand has that length.
// It does so before a difference or a product, and makes those of sums and powers too.
#include <algorithm>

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
    if (!has_trait(op.type, kElementwise) || y.rank() == 0 || y.dim(-1) == 1) return {};
    std::vector<Value> inputs = builder.inputs_of(op);
    const bool is_affected =
        op.type == OpType::ElementWiseSubtract || op.type == OpType::ElementWiseMultiply ||
        (y.encoding() && inputs.size() == 2) ||
        (is_float(y.type()) && std::ranges::all_of(inputs, [](Value x) { return is_float(x.type()); }));
    if (!is_affected) return {};
    Shape shape;
    for (Value& x : inputs) {
      const std::optional<Value> single = single_column(x);
      if (!single) return {};
      x = *single;
      shape = broadcast(shape, x.shape());
    }
    if (!builder.guard("tiled_column")) return {};
    const Value column = builder.emit(op.type, inputs, y.tensor().with_shape(shape), op.params);
    return {expand(column, y.shape())};
  });
}

}  // namespace hexglass
