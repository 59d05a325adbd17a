// before: Divide(x [16, 64, 10], Tile(Abs(norms [16, 64, 1])))
// after:  Divide(x, Abs(norms))
//
// An op on the copies alone works on the originals, and the Tile moves behind it.
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> broadcast_for_tile(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  if (!has_trait(op.type, kElementwise) || !is_float(y.type())) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  Shape shape;
  bool has_tile = false;
  for (Value& x : inputs) {
    if (!is_float(x.type())) return {};
    if (const Op* tiling = x.made_by(OpType::Tile)) {
      const Value once = rewriter.input(*tiling, 0);
      if (once.size() * x.dim(-1) != x.size() || once.dim(-1) != 1) return {};
      x = once;
      has_tile = true;
    }
    shape = broadcast(shape, x.shape());
  }
  if (!has_tile) return {};
  return expand(rewriter.again(op, inputs, y.tensor().with_shape(shape)), y.shape());
}

}  // namespace hexglass
