#include "program/cache_update.h"

#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {

Value updated_cache(Value past, Value fresh, Value last, int64_t capacity) {
  return past.builder().emit(OpType::UpdateCache, {past, fresh, last},
                             {fresh.type(), {fresh.dim(0), fresh.dim(1), capacity, fresh.dim(3)}});
}

Value spelled_out_update(Value past, Value fresh, Value last, int64_t capacity) {
  const int64_t count = fresh.dim(2);
  const Value held = held_rows(last, count), zero = scalar(fresh, 0);
  const Value slots = positions(past.builder(), {capacity, 1}, 0);
  const Value is_target = predicate(OpType::ElementWiseEqual, {slots, held + positions(past.builder(), {count}, 0)});
  const auto moved = [&] {
    return past.builder().emit(OpType::MatMul, {select(is_target, scalar(fresh, 1), zero), fresh},
                               {fresh.type(), {fresh.dim(0), fresh.dim(1), capacity, fresh.dim(3)}},
                               {{"transpose_in0", false}, {"transpose_in1", false}});
  };
  return select(predicate(OpType::ElementWiseLess, {slots, held}), pad(past, 2, 0, capacity - past.dim(2), 0),
                count == 1 ? select(is_target, fresh, zero) : moved());
}

Value held_rows(Value last, int64_t count) { return maximum(last + static_cast<double>(1 - count), scalar(last, 0)); }

}  // namespace hexglass
