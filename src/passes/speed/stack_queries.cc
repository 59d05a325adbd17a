// before: MatMul(queries [9, 1, 64], 3 keys repeated as [9, 64, 1024]) -> Add -> Softmax -> MatMul(repeated values)
// after:  MatMul(queries [3, 3, 64], keys [3, 64, 1024]) -> Add -> Softmax -> MatMul(values)
//
// Heads that share their keys become the rows of one head. With many queries, split_heads is faster.
#include <algorithm>

#include "passes/speed/parts.h"
#include "passes/speed/rules.h"

namespace hexglass {
namespace {

// An operand of an op on `heads` heads of `rows` rows, for that op on heads of which each holds `copies`.
Value stacked(Value x, int64_t heads, int64_t rows, int64_t copies) {
  const Shape shape = padded_to_rank(x.shape(), kMaxRank);
  if (shape[1] == 1 && shape[2] == 1) return x;
  const int64_t own = shape[1] == 1 ? copies : heads;
  return reshape(expand(x, {shape[0], own, rows, shape[3]}), {shape[0], own / copies, copies * rows, shape[3]});
}

// How many heads the scores `x` had in one before they were taken apart; 1 if they are no such scores.
int64_t copies_behind(Value x, const Shape& shape) {
  const Op* op = x.made_by(OpType::Reshape);
  if (op == nullptr || x.shape() != shape) return 1;
  const Value before = x.builder().value(op->inputs[0]);
  const bool is_stacked = before.rank() == kMaxRank && before.dim(0) == shape[0] && before.dim(3) == shape[3] &&
                          before.dim(2) % shape[2] == 0;
  return is_stacked && (nearest(OpType::MatMul, before) != nullptr || nearest(OpType::Softmax, before) != nullptr)
             ? before.dim(2) / shape[2]
             : 1;
}

}  // namespace

std::optional<Value> stack_queries(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kMostQueries = 24, kTileRows = 32;
  const Value y = rewriter.output(op);
  if (y.rank() != kMaxRank || y.dim(2) > kMostQueries) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  int64_t copies = 1;
  if (op.type == OpType::MatMul) {
    const Value shared = inputs[1];
    if (shared.rank() != kMaxRank || shared.dim(1) != y.dim(1) || inputs[0].rank() != kMaxRank ||
        inputs[0].dim(1) != y.dim(1) || std::get<bool>(op.params.at("transpose_in0")))
      return {};
    copies = copies_among_heads(shared);
    const int64_t rows = copies * y.dim(2);
    if (copies == 1 || (rows > kTileRows && rows % kTileSide != 0)) return {};
    const Part part = Part::whole(shared.shape()).along(1, 0, y.dim(1) / copies, copies);
    inputs[0] = stacked(inputs[0], y.dim(1), y.dim(2), copies);
    inputs[1] = expand(PartMaker(rewriter).make({shared, part}), part.extents);
  } else if (op.type == OpType::Softmax || has_trait(op.type, kElementwise)) {
    for (const Value& x : inputs) copies = std::max(copies, copies_behind(x, y.shape()));
    if (copies == 1) return {};
    for (Value& x : inputs) x = stacked(x, y.dim(1), y.dim(2), copies);
  } else {
    return {};
  }
  const Shape shape = {y.dim(0), y.dim(1) / copies, copies * y.dim(2), y.dim(3)};
  return reshape(rewriter.again(op, inputs, y.tensor().with_shape(shape)), y.shape());
}

}  // namespace hexglass
