// before: FullyConnected -> Transpose -> MatMul -> Add(mask) -> Softmax -> MatMul -> Transpose, on all heads
// after:  the same on each group of heads, with its own rows of the weights -> Concat
//
// The scores of one group can stay in on-chip memory.
#include <algorithm>

#include "base/error.h"
#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {
namespace {

// Its functions refuse where the heads come from anything but their own columns of a product: slicing those apart takes
// the compiler minutes, and is slower.
class HeadGroup {
 public:
  HeadGroup(Rewriter& rewriter, int64_t begin, int64_t end) : rewriter_(rewriter), begin_(begin), end_(end) {}

  // These heads of `x`, which has all of them on `axis`, or one for all.
  Value of(Value x, int64_t axis, int depth = 0) {
    constexpr int kLongestChain = 12;
    if (axis < 0 || x.dim(axis) == 1) return x;
    const std::optional<Op> op = rewriter_.sole_source(x);
    require(op && depth < kLongestChain, "the heads are shared");
    std::vector<Value> inputs = rewriter_.inputs_of(*op);
    if (op->type == OpType::Reshape) {
      require(axis == x.rank() - 2, "the heads are not columns");
      inputs[0] = columns_of(inputs[0], x.dim(axis), x.dim(-1));
    } else if (op->type == OpType::Transpose) {
      inputs[0] = of(inputs[0], op->integers("perm")[axis], depth + 1);
    } else {
      require(has_trait(op->type, kElementwise) ||
                  ((op->type == OpType::MatMul || op->type == OpType::Softmax) && axis < x.rank() - 2),
              "the heads are mixed");
      for (Value& input : inputs) input = of(input, axis - (x.rank() - input.rank()), depth + 1);
    }
    return rewriter_.again(*op, inputs, narrowed(x, axis, 1));
  }

  TensorType narrowed(Value x, int64_t axis, int64_t head_size) const {
    Shape shape = x.shape();
    shape[axis] = (end_ - begin_) * head_size;
    return x.tensor().with_shape(shape);
  }

 private:
  Value columns_of(Value x, int64_t heads, int64_t head_size) {
    const std::optional<Op> product = rewriter_.sole_source(x, OpType::FullyConnected);
    require(product && x.dim(-1) == heads * head_size, "the heads are not a product's columns");
    std::vector<Value> inputs = rewriter_.inputs_of(*product);
    for (Value& weights : std::span(inputs).subspan(1)) {
      require(can_be_rearranged(weights) && (!weights.encoding() || weights.encoding()->axis < 0),
              "the weights cannot be cut");
      const int64_t first = begin_ * weights.size() / heads;
      const Shape shape = narrowed(weights, 0, head_size).shape;
      weights = rearranged(weights, shape, element_count(shape), fmt::format("from {}", first),
                           [first](int64_t /*run*/) { return std::optional(first); });
    }
    return rewriter_.again(*product, inputs, narrowed(x, 1, head_size));
  }

  Rewriter& rewriter_;
  int64_t begin_, end_;
};

// Each group adds to the compiler's time, which few scores do not repay.
int64_t group_size(Value context, int64_t scores_per_head) {
  constexpr int64_t kFewScores = 1 << 14, kManyScores = 1 << 18, kGroupWidth = 128, kMostGroups = 8;
  const int64_t heads = context.dim(1), head_size = context.dim(3);
  if (head_size % kVectorLength != 0 || scores_per_head < kFewScores) return heads;
  if (scores_per_head >= kManyScores) return 1;
  return std::max(kGroupWidth / head_size, (heads + kMostGroups - 1) / kMostGroups);
}

}  // namespace

std::optional<Value> split_heads(Rewriter& rewriter, const Op& op) {
  if (op.type != OpType::Reshape) return {};
  const std::optional<Op> joining = rewriter.sole_source(rewriter.input(op, 0), OpType::Transpose);
  if (!joining || joining->integers("perm") != Axes{0, 2, 1, 3}) return {};
  const Value context = rewriter.input(*joining, 0), y = rewriter.output(op);
  const std::optional<Op> product = rewriter.sole_source(context, OpType::MatMul);
  if (!product || !rewriter.sole_source(rewriter.input(*product, 0), OpType::Softmax)) return {};
  const int64_t heads = context.dim(1), head_size = context.dim(3), chosen = rewriter.settings().heads_per_group;
  const int64_t size = chosen > 0 ? chosen : group_size(context, context.dim(2) * rewriter.input(*product, 0).dim(-1));
  if (size >= heads || y.dim(-1) != heads * head_size || y.rank() > kMaxRank) return {};

  std::vector<Value> groups;
  for (int64_t first = 0; first < heads; first += size) {
    HeadGroup group(rewriter, first, std::min(first + size, heads));
    const Value part =
        rewriter.again(*joining, {group.of(context, 1)}, group.narrowed(rewriter.output(*joining), 2, 1));
    groups.push_back(reshape(part, group.narrowed(y, y.rank() - 1, head_size).shape));
  }
  return rewriter.emit(OpType::Concat, groups, y.tensor(), {{"axis", unsigned_param(y.rank() - 1)}});
}

}  // namespace hexglass
