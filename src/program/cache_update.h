// Writes new rows into a cache of keys or values, [batch, heads, rows, size].
#pragma once

#include "program/builder.h"

namespace hexglass {

// The first `held` rows of `past`, then `fresh`, then zeros up to `capacity`. `last` is [batch, 1, 1, 1], and gives
// `held` as held_rows() does. It is one op, until a pass leaves it to the host or spells it out.
Value updated_cache(Value past, Value fresh, Value last, int64_t capacity);

// The same in QNN's ops.
Value spelled_out_update(Value past, Value fresh, Value last, int64_t capacity);

// How many rows a cache holds before `count` more come, the last of them at `last`. A prompt may be padded on the
// right, and then has more tokens than its length says.
Value held_rows(Value last, int64_t count);

}  // namespace hexglass
