// The attention operators that ONNX Runtime's transformer optimiser and model builder emit.
#include "lower/attention.h"
#include "lower/matrix.h"
#include "lower/registry.h"
#include "lower/rotary.h"
#include "program/cache_update.h"

namespace hexglass {
namespace {

// The last axis in three parts of these widths.
std::vector<Value> split_projections(Value x, const Shape& widths) {
  require(widths.size() == 3 && widths[0] + widths[1] + widths[2] == x.dim(-1),
          "its {} projections do not divide into queries, keys and values of widths {}", x.dim(-1), widths);
  std::vector<Value> parts;
  int64_t begin = 0;
  for (const int64_t width : widths) {
    parts.push_back(slice(x, x.rank() - 1, begin, begin + width));
    begin += width;
  }
  return parts;
}

// `mask` is the keys' lengths, their ends followed by their starts, or a flag for each key.
Value unpadded_keys(const Attention& attention, Value mask) {
  const int64_t batch = attention.query.dim(0), keys = attention.key.dim(2);
  if (mask.rank() == 2 || mask.rank() == 3) {
    require(mask.dim(-1) == keys || mask.dim(-1) == 1, "its mask {} does not suit its {} keys", mask.shape(), keys);
    return reshape(mask, {mask.dim(0), 1, mask.rank() == 3 ? mask.dim(1) : 1, mask.dim(-1)}) > 0;
  }
  require(mask.rank() == 1 && (mask.size() == batch || mask.size() == 2 * batch),
          "its mask {} is of a kind that only GPU providers define", mask.shape());
  const Value positions = attention.key_positions();
  const Value before_end = predicate(OpType::ElementWiseLess, {positions, per_batch(slice(mask, 0, 0, batch))});
  if (mask.size() == batch) return before_end;
  const Value starts = per_batch(slice(mask, 0, batch, 2 * batch));
  return predicate(OpType::ElementWiseAnd,
                   {before_end, predicate(OpType::ElementWiseGreaterEqual, {positions, starts})});
}

// What Attention and MultiHeadAttention share. Padding is a finite bias, so a sequence that is all padding sees itself.
void apply_contrib_masks(Lowering& op, Attention& attention, size_t mask_index, int64_t past) {
  const Value query = attention.query;
  const double filter = std::max(op.real("mask_filter_value", -10000), -kLargestHalf);
  attention.scale = op.real("scale", 0);
  if (op.has_input(mask_index)) {
    const Value bias = select(unpadded_keys(attention, op.input(mask_index)), scalar(query, 0), scalar(query, filter));
    // In a row that is all padding, FP16 would lose another bias beside this one.
    attention.add_bias(op.has_input(5) ? bias - reduce(OpType::ReduceMax, bias, {3}) : bias);
  }
  if (op.has_input(5)) attention.add_bias(op.input(5));
  if (!op.flag("unidirectional") || query.dim(2) == 1) return;
  require(attention.key.dim(2) == past + query.dim(2), "it is unidirectional over keys that are not its queries'");
  attention.show_window(positions_along(query.builder(), 2, query.dim(2), past), -1, 0);
}

void lower_contrib_attention(Lowering& op) {
  require(!op.flag("do_rotary"), "it has a rotary embedding built in, which only GPU providers define");
  require(!op.flag("past_present_share_buffer"), "its past and present share a buffer");
  op.ignore({"rotary_embedding_dim"});
  const Value weights = op.input(1);
  const int64_t heads = op.integer("num_heads", 0);
  const std::vector<Value> parts = split_projections(matmul(op.input(0), weights, op.optional_input(2)),
                                                     op.integers("qkv_hidden_sizes", Shape(3, weights.dim(1) / 3)));
  Attention attention{split_heads(parts[0], heads), split_heads(parts[1], heads), split_heads(parts[2], heads)};

  // The past and the present are [2, batch, heads, length, size]: keys, then values.
  const int64_t batch = attention.query.dim(0), past = op.has_input(4) ? op.input(4).dim(3) : 0;
  if (past > 0) {
    const Value both = reshape(op.input(4), {2 * batch, heads, past, attention.key.dim(3)});
    attention.key = concat({slice(both, 0, 0, batch), attention.key}, 2);
    attention.value = concat({slice(both, 0, batch, 2 * batch), attention.value}, 2);
  }
  apply_contrib_masks(op, attention, 3, past);
  op.output(0, merge_heads(attention.result()));
  if (!op.wants_output(1)) return;
  op.output(1, reshape(concat({attention.key, attention.value}, 0),
                       {2, batch, heads, attention.key.dim(2), attention.key.dim(3)}));
}

// [batch, length, heads, parts, size] as that many tensors with their heads merged.
std::vector<Value> unpacked_operands(Value packed, int64_t heads, int64_t count) {
  require(packed.rank() == 5 && packed.dim(2) == heads && packed.dim(3) == count,
          "its input {} does not pack {} operands for each of {} heads", packed.shape(), count, heads);
  std::vector<Value> parts;
  for (int64_t i = 0; i < count; ++i)
    parts.push_back(reshape(slice(packed, 3, i, i + 1), {packed.dim(0), packed.dim(1), heads * packed.dim(4)}));
  return parts;
}

// Queries, keys and values, each with its heads merged, or keys and values already split as a cache holds them.
std::vector<Value> multi_head_operands(Lowering& op, int64_t heads) {
  std::vector<Value> parts = op.has_input(2)   ? std::vector{op.input(1), op.input(2)}
                             : op.has_input(1) ? unpacked_operands(op.input(1), heads, 2)
                                               : unpacked_operands(op.input(0), heads, 3);
  if (parts.size() == 2) parts.insert(parts.begin(), op.input(0));
  require(parts[0].rank() == 3, "its queries {} do not have 3 axes", parts[0].shape());
  std::vector<Value> biases;
  if (op.has_input(3)) {
    const int64_t width = parts[0].dim(2);
    biases = split_projections(op.input(3), {width, width, op.input(3).size() - 2 * width});
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].rank() != 4) parts[i] = split_heads(biases.empty() ? parts[i] : parts[i] + biases[i], heads);
  }
  return parts;
}

void lower_multi_head_attention(Lowering& op) {
  require(!op.has_input(8) && !op.has_input(9), "its past and present share a buffer");
  const std::vector<Value> parts = multi_head_operands(op, op.integer("num_heads", 0));
  Attention attention{parts[0], parts[1], parts[2]};
  const int64_t past = op.has_input(6) ? op.input(6).dim(2) : 0;
  if (past > 0) {
    require(!op.has_input(2) || op.input(1).rank() == 3, "it has a past as well as keys from a cache");
    attention.key = concat({op.input(6), attention.key}, 2);
    attention.value = concat({op.input(7), attention.value}, 2);
  }
  apply_contrib_masks(op, attention, 4, past);
  op.output(0, merge_heads(attention.result()));
  op.output(1, attention.key);
  op.output(2, attention.value);
}

// Shows each query the keys up to its own, in a cache whose rows are at their positions.
void attend_to_cache(Lowering& op, Attention& attention, Value positions, Value last) {
  const int64_t window = op.integer("local_window_size", -1), capacity = attention.key.dim(2);
  attention.show_window(minimum(positions, last), window > 0 ? window - 1 : -1,
                        op.flag("causal", true) && positions.dim(2) > 1 ? 0 : -1);
  attention.show_only(predicate(OpType::ElementWiseLessEqual, {attention.key_positions(), last}));
  const Value bias = op.input(10);
  attention.add_bias(bias.dim(3) > capacity ? slice(bias, 3, 0, capacity) : pad(bias, 3, 0, capacity - bias.dim(3), 0));
}

// The same for the first `past` rows of the past followed by the new keys, so that nothing waits for the cache to be
// updated.
void attend_to_past_and_new(Lowering& op, Attention& attention, Value positions, Value last, int64_t past) {
  Builder& builder = last.builder();
  const int64_t count = positions.dim(2);
  const Value fresh = reshape(positions, {last.dim(0), 1, 1, count});
  Value places = fresh;
  if (past > 0) {
    attention.key = concat({slice(op.input(3), 2, 0, past), attention.key}, 2);
    attention.value = concat({slice(op.input(4), 2, 0, past), attention.value}, 2);
    // The rows that the past does not hold yet get a place after all others.
    const Value slots = positions_along(builder, 3, past);
    const Value is_held = predicate(OpType::ElementWiseLess, {slots, held_rows(last, count)});
    places = concat({select(is_held, slots, scalar(slots, static_cast<double>(past + count))), fresh}, 3);
  }
  attention.show_only(predicate(OpType::ElementWiseLessEqual, {places, last}));
  if (op.flag("causal", true)) attention.show_window(positions_along(builder, 2, count, past), -1, 0);
  if (const int64_t window = op.integer("local_window_size", -1); window > 0 && window < past + count) {
    const Value before_window = minimum(positions, last) + static_cast<double>(-window);
    attention.show_only(predicate(OpType::ElementWiseGreater, {places, before_window}));
  }
}

// The present is as long as the past, or as total_sequence_length if that is more.
int64_t cache_capacity(Lowering& op, int64_t past, int64_t fresh) {
  if (op.is_constant_input(6)) return std::max(past, op.constant_input(6, "total length").integers().at(0));
  return op.wants_output(1) ? op.output_shape(1).at(2) : past + fresh;
}

// True for each batch entry. It makes the run fail unless all `indices` are below `limit`.
Value true_if_below(Value indices, int64_t limit) {
  const Value ones = indices.builder().constant(Constant::filled({ElementType::float32, {limit, 1}}, 1));
  return per_batch(gather(ones, 0, reshape(indices, {indices.size()}))) > 0;
}

Attention grouped_operands(Lowering& op) {
  const int64_t heads = op.integer("num_heads", 0), shared = op.integer("kv_num_heads", 0);
  require(heads > 0 && shared > 0, "it has no heads");
  const int64_t size = op.input(0).dim(2) / (heads + 2 * shared);
  const std::vector<Value> parts = op.has_input(1)
                                       ? std::vector{op.input(0), op.input(1), op.input(2)}
                                       : split_projections(op.input(0), {heads * size, shared * size, shared * size});
  require(parts[1].dim(1) == parts[0].dim(1), "it has {} new keys for {} queries", parts[1].dim(1), parts[0].dim(1));
  return {.query = split_heads(parts[0], heads),
          .key = split_heads(parts[1], shared),
          .value = split_heads(parts[2], shared),
          .scale = op.real("scale", 0),
          .softcap = op.real("softcap", 0)};
}

// A first prompt, whose total length is its own, counts on from the very first of the given positions.
Value given_positions(Lowering& op, int64_t batch, int64_t count) {
  const Value given = reshape(op.input(9), {op.input(9).size()}), total = reshape(op.input(6), {});
  require(given.size() >= batch * count, "it has {} positions for {} tokens", given.size(), batch * count);
  const Value each = reshape(slice(given, 0, 0, batch * count), {batch, count});
  if (batch * count == 1) return each;
  const Value counted = slice(given, 0, 0, 1) + positions(given.builder(), each.shape(), 1);
  return select(predicate(OpType::ElementWiseEqual, {total, scalar(total, static_cast<double>(count))}), counted, each);
}

void rotate_new_tokens(Lowering& op, Attention& attention, Value positions) {
  const bool is_interleaved = op.flag("rotary_interleaved");
  if (!op.flag("do_rotary")) return;
  const int64_t batch = positions.dim(0), count = positions.dim(2);
  const Rotation rotation = Rotation{op.input(7), op.input(8), is_interleaved}.at(
      op.has_input(9) ? given_positions(op, batch, count) : reshape(positions, {batch, count}));
  attention.query = rotation.applied_to(attention.query);
  attention.key = rotation.applied_to(attention.key);
}

void lower_group_query_attention(Lowering& op) {
  require(op.text("k_quant_type", "NONE") == "NONE" && op.text("v_quant_type", "NONE") == "NONE",
          "its cache is quantised");
  require(!op.flag("sliding_window_cache"), "its cache holds only a sliding window");
  require(!op.has_input(14) && !op.has_input(15), "it normalises its queries and keys");
  require(!op.has_input(16), "its queries are padded chunks");
  op.ignore({"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});
  Attention attention = grouped_operands(op);
  const int64_t count = attention.query.dim(2), past = op.has_input(3) ? op.input(3).dim(2) : 0;
  const int64_t capacity = cache_capacity(op, past, count);
  require(capacity >= std::max(past, count), "its present of {} tokens is too short", capacity);

  require(op.integer("local_window_size", -1) != 0, "its local window is empty");

  const Value last = per_batch(op.input(5));
  const Value positions = held_rows(last, count) + positions_along(last.builder(), 2, count);
  rotate_new_tokens(op, attention, positions);
  const auto present = [&](size_t input, Value fresh) {
    if (past == 0) return pad(fresh, 2, 0, capacity - count, 0);
    require(
        op.input(input).shape() == Shape{fresh.dim(0), fresh.dim(1), past, fresh.dim(3)} && last.size() == fresh.dim(0),
        "its past {} does not suit its new rows {} and {} lengths", op.input(input).shape(), fresh.shape(),
        last.size());
    return updated_cache(op.input(input), fresh, last, capacity);
  };
  const Value keys = present(3, attention.key), values = present(4, attention.value);
  op.output(1, keys);
  op.output(2, values);
  // The CPU would make the present longer than the model declares.
  attention.show_only(true_if_below(last, std::min(capacity, past + count)));
  // A bias lies along the rows of the cache.
  if (op.has_input(10)) {
    attention.key = keys;
    attention.value = values;
    attend_to_cache(op, attention, positions, last);
  } else {
    // Later rows would leave no room for the new ones.
    attend_to_past_and_new(op, attention, positions, last, std::min(past, capacity - count));
  }
  if (op.integer("smooth_softmax", -1) == 1) attention.sink = scalar(attention.query, 0);
  if (op.has_input(11)) attention.sink = reshape(op.input(11), {1, attention.query.dim(1), 1, 1});

  op.output(0, merge_heads(attention.result()));
  op.ignore({"qk_output"});
}

}  // namespace

Operators contrib_attention_operators() {
  return {
      {"com.microsoft.Attention", lower_contrib_attention, "No built-in rotary embedding or shared buffer."},
      {"com.microsoft.GroupQueryAttention", lower_group_query_attention,
       "No quantised or sliding cache, or output of scores. A length beyond the present's fails the run."},
      {"com.microsoft.MultiHeadAttention", lower_multi_head_attention, "No shared buffer or output of scores."},
  };
}

}  // namespace hexglass
