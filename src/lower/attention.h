// Scaled dot-product attention, for the operators that wrap it. Queries, keys and values are [batch, heads, length,
// size].
#pragma once

#include "lower/lowering.h"

namespace hexglass {

// [batch, length, heads * size] to [batch, heads, length, size], and back.
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

// first, first + 1, ... as int32, along `axis` of four.
Value positions_along(Builder& builder, int64_t axis, int64_t count, int64_t first = 0);

// One number for each batch entry, as [batch, 1, 1, 1].
Value per_batch(Value numbers);

// The members that are tensors broadcast to the scores, [batch, heads, queries, keys].
struct Attention {
  // Keys and values may have fewer heads, each shared by a group of neighbouring query heads.
  Value query, key, value;
  // 0 stands for 1 / sqrt(size).
  double scale = 0;
  double softcap = 0;
  std::optional<Value> bias;
  // Which keys each query sees; all if not set.
  std::optional<Value> visible;
  // The score of one more key, whose value is zero.
  std::optional<Value> sink;
  // Whether a query that sees no key, or only keys with a bias beyond FP16's range, gives zeros.
  bool zeroes_blind_queries = false;

  void add_bias(Value more);
  void show_only(Value condition);
  // Shows only the keys from `before` places before each query's own to `after` places after it; -1 is no bound.
  void show_window(Value query_positions, int64_t before, int64_t after);
  Value key_positions() const;

  Value scores() const;
  Value capped_scores() const;
  Value weights() const;
  Value result() const;
};

}  // namespace hexglass
