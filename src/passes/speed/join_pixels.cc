// before: Concat of [1, 20, 20, 6 * 91] as [1, 2400, 91], and of smaller images likewise
// after:  Concat of [1, 400, 546] and the others -> Reshape
//
// A detector's heads end so. Cutting rows is dear, and costs nothing once the result has left the tiles.
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> join_pixels(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  if (op.type != OpType::Concat || !is_float(y.type()) || y.rank() != 3 ||
      std::get<uint32_t>(op.params.at("axis")) != 1 || y.dim(2) < kVectorLength)
    return {};
  std::vector<Value> pieces;
  for (const Value& piece : rewriter.inputs_of(op)) {
    const std::optional<Op> cutting = rewriter.sole_source(piece, OpType::Reshape);
    if (!cutting) return {};
    const Value image = rewriter.input(*cutting, 0);
    if (image.rank() != kMaxRank || image.dim(0) != y.dim(0) || image.dim(3) <= y.dim(2) ||
        (!pieces.empty() && image.dim(3) != pieces[0].dim(2)))
      return {};
    rewriter.absorb(*cutting);
    pieces.push_back(reshape(image, {image.dim(0), image.dim(1) * image.dim(2), image.dim(3)}));
  }
  return reshape(concat(pieces, 1), y.shape());
}

}  // namespace hexglass
