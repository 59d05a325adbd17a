// before: FullyConnected -> Transpose -> MatMul -> Add(mask) -> Softmax -> MatMul -> Transpose, on all heads
// after:  the same on each group of heads, with its own rows of the weights -> Concat
//
// The scores of one group stay in on-chip memory, and a single head needs no Transpose and no repeated keys.
#include <algorithm>

#include "passes/speed/parts.h"
#include "passes/speed/rules.h"

namespace hexglass {
namespace {

struct AttentionSizes {
  int64_t batch, heads, queries, keys, head_size;
  bool repeats_keys, swaps_halves;
};

// If `op` may be the Reshape that joins the heads of an attention.
std::optional<AttentionSizes> attention_before(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  if (op.type != OpType::Reshape || y.rank() == 0 || y.rank() > kMaxRank) return {};
  const Op* product = nearest(OpType::MatMul, rewriter.input(op, 0));
  const Op* softmax = product == nullptr ? nullptr : nearest(OpType::Softmax, rewriter.input(*product, 0));
  if (softmax == nullptr) return {};
  const Value context = rewriter.output(*product);
  const int64_t queries = context.dim(-2), size = context.dim(-1), width = y.dim(-1);
  if (width % size != 0 || width == size || y.size() % (width * queries) != 0) return {};
  const Op* scores = nearest(OpType::MatMul, rewriter.input(*softmax, 0));
  return AttentionSizes{
      .batch = y.size() / width / queries,
      .heads = width / size,
      .queries = queries,
      .keys = rewriter.input(*product, 0).dim(-1),
      .head_size = size,
      .repeats_keys = copies_among_heads(rewriter.input(*product, 1)) > 1,
      .swaps_halves = scores != nullptr && nearest(OpType::Concat, rewriter.input(*scores, 0)) != nullptr};
}

// Each group adds to the compiler's time, which few scores do not repay.
int64_t group_size(const AttentionSizes& sizes) {
  constexpr int64_t kFewScores = 1 << 14, kManyScores = 1 << 18, kGroupWidth = 128, kMostGroups = 8;
  constexpr int64_t kTileRows = 32;
  const int64_t scores = sizes.queries * sizes.keys;
  // The compiler pads these anew for each Transpose and product, and a single head has the fewest of those.
  const bool has_odd_rows = sizes.queries > 2 * kTileRows && sizes.keys > kTileRows && sizes.queries % kTileRows != 0;
  const bool has_odd_heads = sizes.head_size % kVectorLength != 0 && scores >= kFewScores / 2;
  if (sizes.batch > 1) {
    // Each chain pays anew for rows that do not fill lines, and for the halves that a rotation swaps.
    const bool fills_tiles = std::min(sizes.queries, sizes.keys) >= 2 * kTileRows && sizes.queries % kTileSide == 0 &&
                             sizes.head_size % kVectorLength == 0;
    return fills_tiles && (!sizes.swaps_halves || scores > kManyScores) ? 1 : sizes.heads;
  }
  if (sizes.repeats_keys || has_odd_rows || has_odd_heads) return 1;
  if (sizes.head_size % kVectorLength != 0 || scores < kFewScores) return sizes.heads;
  if (scores >= kManyScores) return 1;
  if (sizes.swaps_halves) return sizes.head_size >= kGroupWidth ? 1 : sizes.heads;
  return std::max(kGroupWidth / sizes.head_size, (sizes.heads + kMostGroups - 1) / kMostGroups);
}

}  // namespace

std::optional<Value> split_heads(Rewriter& rewriter, const Op& op) {
  const std::optional<AttentionSizes> sizes = attention_before(rewriter, op);
  if (!sizes) return {};
  const auto [batch, heads, queries, keys, head_size, repeats_keys, swaps_halves] = *sizes;
  const int64_t chosen = rewriter.settings().heads_per_group, group = chosen > 0 ? chosen : group_size(*sizes);
  // Built anew, the halves get a Transpose each.
  if (swaps_halves && group >= heads) return {};
  const Value x = rewriter.input(op, 0), y = rewriter.output(op);
  // PyTorch's MultiheadAttention has the batch inside the queries.
  Axes order = {0, 2, 1, 3};
  Part all = Part::whole({batch, queries, heads, head_size}).permuted(order);
  if (const Part inner = Part::whole({queries, batch, heads, head_size}).permuted({1, 2, 0, 3});
      batch > 1 && before_moving({x, inner}).part.is_all_of(x.size())) {
    order = {2, 0, 1, 3};
    all = inner;
  }
  PartMaker parts(rewriter, rewriter.read_only_for(op));
  std::vector<Value> groups;
  for (int64_t first = 0; first < heads; first += group) {
    const Part part = all.along(1, first, std::min(group, heads - first));
    const Value context = expand(parts.make({x, part}), part.extents);
    Shape shape = y.shape();
    shape.back() = part.extents[1] * head_size;
    groups.push_back(reshape(transpose(context, order), shape));
  }
  if (groups.size() == 1) return parts.cuts_of(OpType::FullyConnected) > 0 ? std::optional(groups[0]) : std::nullopt;
  // Slicing is slow, and so is compiling it. Two operands' worth still pays, as for a decoder's new keys and values.
  if (parts.cuts_of(OpType::Softmax) == 0 || parts.sliced_elements() > 2 * y.size()) return {};
  return rewriter.emit(OpType::Concat, groups, y.tensor(), {{"axis", unsigned_param(y.rank() - 1)}});
}

}  // namespace hexglass
