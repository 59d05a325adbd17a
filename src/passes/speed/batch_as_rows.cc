// before: [32, 1, 5, C] -> Conv2d
// after:  [1, 32, 5, C] -> Conv2d
//
// HTP runs each entry of a batch by itself, and one line fills an eighth of a tile.
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> batch_as_rows(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kSmallestBatch = 4, kFewestPixels = 16;
  if (op.type != OpType::Conv2d && op.type != OpType::DepthWiseConv2d) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value x = inputs[0], y = rewriter.output(op);
  if (!is_float(y.type()) || x.dim(0) < kSmallestBatch || x.dim(1) != 1 || y.dim(1) != 1 || inputs[1].dim(0) != 1 ||
      op.integers("stride")[0] != 1 || op.integers("pad_amount")[0] != 0)
    return {};
  // The gate of a squeeze and excitation would have to be moved there and back.
  if (x.dim(0) * x.dim(2) < kFewestPixels) return {};
  inputs[0] = reshape(x, {1, x.dim(0), x.dim(2), x.dim(3)});
  return reshape(rewriter.again(op, inputs, y.tensor().with_shape({1, y.dim(0), y.dim(2), y.dim(3)})), y.shape());
}

}  // namespace hexglass
