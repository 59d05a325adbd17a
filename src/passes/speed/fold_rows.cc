// before: [1, 1, 3000, C] -> Conv2d -> Gelu
// after:  [1, 15, 200, C] -> each row extended by the ends of its neighbours -> Conv2d -> Gelu -> Reshape
//
// HTP works on tiles of eight rows, and one long row fills an eighth of each. Unfolding is dear too, so it waits until
// after the element-wise ops that follow, where it may cancel with the next fold.
#include <algorithm>
#include <numeric>

#include "passes/speed/rules.h"

namespace hexglass {
namespace {

constexpr int64_t kShortestRow = 24, kTileHeight = 8;

// In the order of how well they fill tiles.
std::optional<int64_t> rows_dividing(int64_t length, int64_t shortest) {
  for (const int64_t rows : {8, 15, 7, 14, 13, 6, 12}) {
    if (length % rows == 0 && shortest / rows >= kShortestRow) return rows;
  }
  return std::nullopt;
}

// Best is a number that suits all the program's long rows, so that they can stay folded.
int64_t rows_for(Value y) {
  int64_t common = y.dim(2);
  for (const Tensor& tensor : y.builder().program().tensors) {
    const Shape& shape = tensor.shape;
    if (!tensor.constant && shape.size() == 4 && shape[1] == 1 && shape[2] >= kShortestRow * kTileHeight)
      common = std::gcd(common, shape[2]);
  }
  return rows_dividing(common, y.dim(2)).value_or(rows_dividing(y.dim(2), y.dim(2)).value_or(kTileHeight));
}

// Columns `begin` up to `end` of one row, with zeros beyond its end.
Value columns(Value row, int64_t begin, int64_t end) {
  const int64_t last = std::clamp(row.dim(2), begin, end);
  return pad(slice(row, 2, begin, last), 2, 0, end - last, 0);
}

Value overlapping_rows(Value x, int64_t rows, int64_t width, int64_t left, int64_t right) {
  const Value body = reshape(columns(x, 0, rows * width), {x.dim(0), rows, width, x.dim(3)});
  std::vector<Value> pieces;
  if (left > 0) pieces.push_back(pad(slice(slice(body, 2, width - left, width), 1, 0, rows - 1), 1, 1, 0, 0));
  pieces.push_back(slice(body, 2, 0, width + std::min<int64_t>(right, 0)));
  if (right > 0) {
    const Value tail = columns(x, rows * width, rows * width + right);
    pieces.push_back(concat({slice(slice(body, 2, 0, right), 1, 1, rows), tail}, 1));
  }
  return concat(pieces, 2);
}

bool is_one_row(const Shape& shape) {
  return (shape.size() == 3 || (shape.size() == 4 && shape[1] == 1)) && shape.end()[-2] >= kShortestRow * 2;
}

// The rows that `x` is an unfolding of.
std::optional<Value> folded_source(Value x) {
  const Op* unfolding = x.made_by(OpType::Reshape);
  if (unfolding == nullptr || !is_one_row(x.shape())) return std::nullopt;
  const Value rows = x.builder().value(unfolding->inputs[0]);
  const Op* source = x.builder().producer(rows.id());
  const bool is_folded = rows.rank() == 4 && rows.dim(1) > 1 && rows.dim(0) == x.dim(0) && rows.dim(3) == x.dim(-1);
  return is_folded && source != nullptr &&
                 (has_trait(source->type, kConvolves2d) || has_trait(source->type, kElementwise))
             ? std::optional(rows)
             : std::nullopt;
}

std::optional<Value> on_folded_rows(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const auto lead = std::ranges::find_if(inputs, [&](Value x) { return x.shape() == y.shape() && folded_source(x); });
  if (lead == inputs.end()) return {};
  const Shape folded = folded_source(*lead).value().shape();
  for (Value& x : inputs) {
    const Shape shape = padded_to_rank(x.shape(), y.rank());
    const bool has_time = shape.end()[-2] > 1;
    x = reshape(x, {shape[0], has_time ? folded[1] : 1, has_time ? folded[2] : 1, shape.back()});
  }
  return reshape(rewriter.again(op, inputs, y.tensor().with_shape(folded)), y.shape());
}

}  // namespace

std::optional<Value> fold_rows(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  if (!is_float(y.type())) return {};
  if (has_trait(op.type, kElementwise)) return on_folded_rows(rewriter, op);
  if (op.type == OpType::Reshape && folded_source(rewriter.input(op, 0)))
    return reshape(rewriter.input(op, 0), y.shape());
  if (op.type != OpType::Conv2d && op.type != OpType::DepthWiseConv2d) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  if (inputs[0].dim(1) != 1 || y.dim(1) != 1 || inputs[1].dim(0) != 1) return {};
  const int64_t length = y.dim(2), stride = op.integers("stride")[1], dilation = op.integers("dilation")[1];
  const int64_t rows = rewriter.settings().rows > 0 ? rewriter.settings().rows : rows_for(y);
  const int64_t width = (length + rows - 1) / rows, left = op.integers("pad_amount")[2];
  const int64_t right = (inputs[1].dim(1) - 1) * dilation + 1 - stride - left;
  if (rows == 1 || width < kShortestRow || std::max(left, right) > width * stride) return {};

  inputs[0] = overlapping_rows(inputs[0], rows, width * stride, left, right);
  Params params = op.params;
  params["pad_amount"] = unsigned_pairs({0, 0}, {0, 0});
  params["stride"] = unsigned_list({1, stride});
  params["dilation"] = unsigned_list({1, dilation});
  const Value folded = rewriter.emit(op.type, inputs, {y.type(), {y.dim(0), rows, width, y.dim(3)}}, params);
  return slice(reshape(folded, {y.dim(0), 1, rows * width, y.dim(3)}), 2, 0, length);
}

}  // namespace hexglass
