#include "lower/attention.h"

#include <cmath>

#include "lower/activation.h"
#include "lower/matrix.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// The difference of two biases of this size, plus a score, still fits FP16.
constexpr double kLargestBias = 30000;

// As exports spell it, so that the same rewrites choose its form. They take the copies away again.
Value grouped_product(Value rows, Value shared, bool is_transposed = false) {
  const int64_t batch = rows.dim(0), heads = rows.dim(1), groups = shared.dim(1);
  require(groups > 0 && heads % groups == 0, "its {} query heads are no multiple of its {} key heads", heads, groups);
  require(batch == shared.dim(0) && rows.dim(3) == shared.dim(is_transposed ? 3 : 2),
          "its queries, keys and values differ in size");
  if (groups < heads) {
    const Value copies =
        tile(reshape(shared, {batch * groups, 1, shared.dim(2), shared.dim(3)}), {1, heads / groups, 1, 1});
    shared = reshape(copies, {batch, heads, shared.dim(2), shared.dim(3)});
  }
  return matmul(rows, is_transposed ? transpose(shared, {0, 1, 3, 2}) : shared);
}

Value row_maximum(Value x) { return reduce(OpType::ReduceMax, x, {x.rank() - 1}); }

// Within FP16's range, and at its lowest for the hidden keys.
Value bounded_bias(const Attention& attention) {
  const Value lowest = scalar(attention.query, -kLargestBias);
  const Value bias = attention.bias ? clip(*attention.bias, -kLargestBias, kLargestBias) : scalar(lowest, 0);
  return attention.visible ? select(*attention.visible, bias, lowest) : bias;
}

Value masked_softmax(const Attention& attention) {
  Value scores = attention.capped_scores();
  std::optional<Value> sink = attention.sink;
  Value mask = scalar(scores, 0);
  if (attention.bias) {
    // Softmax ignores a shift, and FP16 would lose the scores in a row whose biases are all large.
    const Value bias = bounded_bias(attention), shift = row_maximum(bias);
    mask = bias - shift;
    if (sink) sink = *sink - shift;
  }
  // A Select on the scores themselves costs several times as much as a sum.
  const double hidden = scores.type() == ElementType::float16 ? -kLargestHalf : -2 * kLargestHalf;
  if (attention.visible) mask = select(*attention.visible, mask, scalar(scores, hidden));
  if (attention.bias || attention.visible) scores = scores + mask;
  if (!sink) return softmax_of_last_axis(scores);
  const Value column = expand(*sink, {scores.dim(0), scores.dim(1), scores.dim(2), 1});
  return slice(softmax_of_last_axis(concat({scores, column}, 3)), 3, 0, scores.dim(3));
}

Value with_blind_rows_zeroed(const Attention& attention, Value rows) {
  if (!attention.zeroes_blind_queries) return rows;
  return select(row_maximum(bounded_bias(attention)) > -kLargestBias, rows, scalar(rows, 0));
}

// A mask may be shorter than the keys; those beyond it are hidden.
void apply_onnx_mask(Attention& attention, Value mask) {
  const int64_t keys = attention.key.dim(2);
  require(mask.rank() > 0 && mask.rank() <= 4 && mask.dim(-1) <= keys, "its mask {} does not suit its {} keys",
          mask.shape(), keys);
  mask = reshape(mask, padded_to_rank(mask.shape(), 4));
  if (mask.type() == ElementType::boolean) return attention.show_only(pad(mask, 3, 0, keys - mask.dim(3), 0));
  attention.add_bias(pad(convert(mask, attention.query.type()), 3, 0, keys - mask.dim(3), -kLargestHalf));
}

Value onnx_score_output(const Attention& attention, int64_t mode) {
  if (mode == 0) return attention.scores();
  if (mode == 1) return attention.capped_scores();
  if (mode == 3) return attention.weights();
  require(mode == 2, "its qk_matmul_output_mode is {}", mode);
  require(!attention.visible, "its output of masked scores holds minus infinity, which HTP cannot give");
  return attention.bias ? attention.capped_scores() + *attention.bias : attention.capped_scores();
}

void lower_attention(Lowering& op) {
  op.ignore({"softmax_precision"});
  const bool are_heads_merged = op.input(0).rank() == 3;
  const auto heads_of = [&](size_t index, const char* attribute) {
    const int64_t heads = op.integer(attribute, 0);
    const Value x = are_heads_merged ? split_heads(op.input(index), heads) : op.input(index);
    require(x.rank() == 4, "its input {} has neither 3 nor 4 axes", x.shape());
    return convert(x, op.input(0).type());
  };
  Attention attention{.query = heads_of(0, "q_num_heads"),
                      .key = heads_of(1, "kv_num_heads"),
                      .value = heads_of(2, "kv_num_heads"),
                      .scale = op.real("scale", 0),
                      .softcap = op.real("softcap", 0)};
  require(op.real("scale", 1) != 0, "its scale is 0");
  const int64_t queries = attention.query.dim(2), past = op.has_input(4) ? op.input(4).dim(2) : 0;
  if (op.has_input(4) || op.has_input(5)) {
    attention.key = concat({op.input(4), attention.key}, 2);
    attention.value = concat({convert(op.input(5), attention.value.type()), attention.value}, 2);
  }

  Value query_positions = positions_along(attention.query.builder(), 2, queries, past);
  if (op.has_input(3)) apply_onnx_mask(attention, op.input(3));
  if (op.has_input(6)) {
    require(!op.has_input(4), "it has both past keys and nonpad_kv_seqlen");
    const Value lengths = per_batch(op.input(6));
    attention.show_only(predicate(OpType::ElementWiseLess, {attention.key_positions(), lengths}));
    query_positions = lengths + positions_along(lengths.builder(), 2, queries, -queries);
  }
  const int64_t before = op.integer("left_window_size", -1), after = op.integer("right_window_size", -1);
  attention.show_window(query_positions, before, op.flag("is_causal") ? 0 : after);
  attention.zeroes_blind_queries =
      op.has_input(3) || op.has_input(6) || (before >= 0 && past + queries - before > attention.key.dim(2));

  op.output(0, are_heads_merged ? merge_heads(attention.result()) : attention.result());
  op.output(1, attention.key);
  if (op.wants_output(2)) op.output(2, convert(attention.value, op.output_type(2)));
  const int64_t mode = op.integer("qk_matmul_output_mode", 0);
  if (op.wants_output(3)) op.output(3, onnx_score_output(attention, mode));
}

}  // namespace

Value split_heads(Value x, int64_t heads) {
  require(x.rank() == 3 && heads > 0 && x.dim(2) % heads == 0, "its input {} does not divide into {} heads", x.shape(),
          heads);
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

Value merge_heads(Value x) { return reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)}); }

Value positions_along(Builder& builder, int64_t axis, int64_t count, int64_t first) {
  Shape shape(4, 1);
  shape[axis] = count;
  return builder.constant(Constant::of({ElementType::int32, shape}, axis_range(first, first + count)));
}

Value per_batch(Value numbers) { return reshape(numbers, {numbers.size(), 1, 1, 1}); }

void Attention::add_bias(Value more) {
  more = reshape(more, padded_to_rank(more.shape(), 4));
  bias = bias ? clip(*bias, -kLargestBias, kLargestBias) + clip(more, -kLargestBias, kLargestBias) : more;
}

void Attention::show_only(Value condition) {
  visible = visible ? predicate(OpType::ElementWiseAnd, {*visible, condition}) : condition;
}

void Attention::show_window(Value query_positions, int64_t before, int64_t after) {
  require(std::min(before, after) >= -1, "one of its window sizes is {}", std::min(before, after));
  const auto is_bound = [&](int64_t reach) { return reach >= 0 && reach < key.dim(2) + query.dim(2); };
  const auto shifted_keys = [&](int64_t shift) { return positions_along(key.builder(), 3, key.dim(2), shift); };
  if (is_bound(before)) show_only(predicate(OpType::ElementWiseGreaterEqual, {shifted_keys(before), query_positions}));
  // In a step of decoding, the one query is last.
  const std::optional<Constant>& known = query_positions.constant();
  const bool sees_last_key = known && known->integers().at(0) + after >= key.dim(2) - 1;
  if (is_bound(after) && !sees_last_key)
    show_only(predicate(OpType::ElementWiseLessEqual, {shifted_keys(-after), query_positions}));
}

Value Attention::key_positions() const { return positions_along(key.builder(), 3, key.dim(2)); }

// The queries are scaled, being fewer than the scores; nor can the product then overflow where the scores do not.
Value Attention::scores() const {
  const double factor = scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(query.dim(3)));
  return grouped_product(query * factor, key, /*is_transposed=*/true);
}

Value Attention::capped_scores() const { return softcap > 0 ? tanh(scores() * (1 / softcap)) * softcap : scores(); }

Value Attention::weights() const { return with_blind_rows_zeroed(*this, masked_softmax(*this)); }

Value Attention::result() const { return with_blind_rows_zeroed(*this, grouped_product(masked_softmax(*this), value)); }

Operators attention_operators() {
  return {{"Attention", lower_attention, "No output of masked scores (mode 2) with a causal, window or bool mask."}};
}

}  // namespace hexglass
