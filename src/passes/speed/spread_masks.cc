// before: Add(scores [4, H, 128, 128], mask [4, 1, 1, 128]) -> Softmax
// after:  Add(scores, Tile(mask) [4, 1, 128, 128]) -> Softmax
//
// In a batch, the compiler repeats the mask's row anew for each head and layer. They all share this one Tile.
#include "passes/speed/rules.h"
#include "program/movement.h"

namespace hexglass {

std::optional<Value> spread_masks(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kFewestQueries = 32;
  if (op.type != OpType::Softmax) return {};
  const std::optional<Op> sum = rewriter.sole_source(rewriter.input(op, 0));
  const Value y = rewriter.output(op);
  if (!sum || sum->type != OpType::ElementWiseAdd || !is_float(y.type()) || y.rank() != kMaxRank) return {};
  if (y.dim(0) == 1 || y.dim(2) < kFewestQueries || y.dim(2) % kTileSide != 0) return {};
  std::vector<Value> operands = rewriter.inputs_of(*sum);
  for (Value& mask : operands) {
    if (mask.shape() != Shape{y.dim(0), 1, 1, y.dim(3)}) continue;
    mask = tile(mask, {1, 1, y.dim(2), 1});
    return rewriter.again(op, {rewriter.again(*sum, operands)});
  }
  return {};
}

}  // namespace hexglass
