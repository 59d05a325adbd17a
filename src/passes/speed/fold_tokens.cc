// before: FullyConnected -> [25, C] -> Gelu -> FullyConnected
// after:  7 rows repeated -> FullyConnected -> [1, 8, 4, C] -> Gelu -> FullyConnected -> the first 25 rows
//
// HTP works on tiles of eight lines. The compiler folds rows into those for each product, and often unfolds them for
// the op that follows. Rows that fill up a line are copies of real ones, so they bring no new values.
#include <algorithm>

#include "passes/speed/rules.h"
#include "passes/transforms.h"

namespace hexglass {
namespace {

constexpr int64_t kTileRows = 32;

int64_t rows_in(Value x) { return x.rank() == 0 ? 1 : x.size() / x.dim(-1); }

bool is_in_tiles(Value x) { return x.rank() == kMaxRank && x.dim(0) == 1 && x.dim(1) > 1; }

// The lines whose first rows are those of `x`.
std::optional<Value> tiles_behind(Value x) {
  Builder& builder = x.builder();
  Value source = x;
  const auto step_back = [&](OpType op_type) {
    if (const Op* op = source.made_by(op_type)) source = builder.value(op->inputs[0]);
    return source.rank() > 0 && source.dim(-1) == x.dim(-1);
  };
  if (x.rank() == 0 || !step_back(OpType::Reshape)) return {};
  if (const Op* op = source.made_by(OpType::StridedSlice)) {
    if (op->integers("ranges") != Shape{0, rows_in(x), 1, 0, x.dim(-1), 1}) return {};
    if (!step_back(OpType::StridedSlice) || !step_back(OpType::Reshape)) return {};
    // The model's own slice may keep far fewer.
    if (rows_in(x) <= kTileSide || rows_in(source) - rows_in(x) >= kTileSide) return {};
  }
  const Op* op = builder.producer(source.id());
  const bool is_computed = op != nullptr && op->type != OpType::Transpose && op->type != OpType::Tile;
  return source.id() != x.id() && is_in_tiles(source) && is_computed ? std::optional(source) : std::nullopt;
}

Value folded(Value x, const Shape& lines) {
  const Shape shape = {1, lines[1], lines[2], x.dim(-1)};
  if (const std::optional<Value> tiles = tiles_behind(x); tiles && tiles->shape() == shape) return *tiles;
  const Value rows = reshape(x, {rows_in(x), x.dim(-1)});
  return reshape(concat({rows, slice(rows, 0, 0, lines[1] * lines[2] - rows.dim(0))}, 0), shape);
}

// With Reshapes that do not merge, so that tiles_behind() finds the lines.
Value unfolded(Value tiles, const Shape& shape) {
  const int64_t rows = element_count(shape) / shape.back();
  const auto shaped = [](Value x, const Shape& other) {
    return x.builder().emit(OpType::Reshape, {x}, x.tensor().with_shape(other));
  };
  return shaped(rows == rows_in(tiles) ? tiles : slice(shaped(tiles, {rows_in(tiles), shape.back()}), 0, 0, rows),
                shape);
}

std::optional<Value> product_in_tiles(Rewriter& rewriter, const Op& op, const std::set<TensorId>& starts) {
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value y = rewriter.output(op);
  const std::optional<Value> tiles = tiles_behind(inputs[0]);
  const int64_t rows = y.dim(0);
  if (!tiles && !starts.contains(y.id())) return {};
  Shape shape = tiles ? tiles->shape() : Shape{1, kTileSide, (rows + kTileSide - 1) / kTileSide, 0};
  shape[3] = y.dim(1);
  inputs[0] = reshape(folded(inputs[0], shape), {shape[1] * shape[2], inputs[0].dim(1)});
  return unfolded(reshape(rewriter.again(op, inputs, y.tensor().with_shape({inputs[0].dim(0), y.dim(1)})), shape),
                  y.shape());
}

// Nothing unless the op works on each row by itself.
std::optional<Params> params_for_tiles(const Op& op, Value y) {
  Params params = op.params;
  if (op.type == OpType::LayerNorm && op.integers("axes") == Axes{y.rank() - 1}) {
    params["axes"] = unsigned_list({kMaxRank - 1});
  } else if (!has_trait(op.type, kElementwise)) {
    return {};
  }
  return params;
}

std::optional<Value> in_tiles(Rewriter& rewriter, const Op& op, const std::set<TensorId>& starts) {
  const Value y = rewriter.output(op);
  if (op.outputs.size() > 1 || op.inputs.empty() || !is_float(y.type()) || y.rank() < 2) return {};
  if (op.type == OpType::FullyConnected) return product_in_tiles(rewriter, op, starts);
  std::vector<Value> inputs = rewriter.inputs_of(op);
  if (op.type == OpType::Reshape) {
    const std::optional<Value> tiles =
        inputs[0].rank() > 0 && y.dim(-1) == inputs[0].dim(-1) ? tiles_behind(inputs[0]) : std::nullopt;
    return tiles ? std::optional(unfolded(*tiles, y.shape())) : std::nullopt;
  }
  const std::optional<Params> params = is_in_tiles(y) ? std::nullopt : params_for_tiles(op, y);
  if (!params) return {};
  const auto lead = std::ranges::find_if(inputs, [&](Value x) { return rows_in(x) == rows_in(y) && tiles_behind(x); });
  if (lead == inputs.end()) return {};
  Shape shape = tiles_behind(*lead).value().shape();
  for (Value& x : inputs) {
    if (rows_in(x) == 1) continue;
    if (rows_in(x) != rows_in(y) || !is_float(x.type())) return {};
    x = folded(x, shape);
  }
  shape[3] = y.dim(-1);
  Op same = op;
  same.params = *params;
  return unfolded(rewriter.again(same, inputs, y.tensor().with_shape(shape)), y.shape());
}

// The results of the products that are to fold their rows.
std::set<TensorId> folding_products(Program& program) {
  Builder builder(program);
  std::set<int64_t> gated_counts;
  bool has_attention = false;
  for (const Op& op : program.ops) {
    const Value y = builder.value(op.outputs[0]);
    if (op.type == OpType::Sigmoid && !is_in_tiles(y) && y.size() >= kTileRows * rows_in(y))
      gated_counts.insert(rows_in(y));
    has_attention = has_attention || op.type == OpType::Softmax;
  }
  // The fewest rows repay it only in a transformer, whose rows stay as they are from one product to the next.
  const int64_t fewest = has_attention ? 3 * kTileSide / 2 : 2 * kTileSide;
  std::set<TensorId> products;
  for (const Op& op : program.ops) {
    if (op.type != OpType::FullyConnected) continue;
    const int64_t rows = rows_in(builder.value(op.outputs[0]));
    // The compiler leaves so few rows in one line. Whole tiles stay folded without our help, except around a Sigmoid.
    const bool is_one_line = rows >= fewest && rows < kTileRows;
    if (is_one_line || (rows % kTileRows == 0 && gated_counts.contains(rows))) products.insert(op.outputs[0]);
  }
  return products;
}

}  // namespace

void fold_tokens(Program& program, PassContext& context) {
  const std::set<TensorId> starts = folding_products(program);
  apply_rule(program, context, [&](Rewriter& rewriter, const Op& op) { return in_tiles(rewriter, op, starts); });
}

}  // namespace hexglass
