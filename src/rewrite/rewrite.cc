#include "rewrite/rewrite.h"

#include "program/link.h"

namespace hexglass {

void tidy(Program& program, const Accepts& accepts) {
  drop_unused(program);
  simplify_movement(program, accepts);
  drop_idle_transposes(program, accepts);
  reduce_angles(program, accepts);
  drop_idle_transposes(program, accepts);
}

void finish(Program& program, const Accepts& accepts, const RewriteSettings& settings) {
  keep_integers_wide(program, accepts);
  add_large_borders(program, accepts);
  sum_constants_in_halves(program, accepts);
  if (settings.overflows_to_nan) bound_masks(program, accepts);
  compare_with_infinity(program, accepts);
  check_indices(program, accepts);
  reroute_movement(program, accepts);
  round_small_tensors(program, accepts);
  turn_narrow_pools(program, accepts);
  // Some guards look for a tensor that is read twice.
  merge_duplicates(program, accepts);
  prevent_merges(program, accepts);
  tile_afterwards(program, accepts);
  keep_weights_quantized(program, accepts);
  if (settings.uses_matmul) use_matmul(program, accepts);
  if (settings.uses_bfloat16) use_bfloat16(program, accepts);
  if (settings.uses_float16) use_float16(program, accepts);
  merge_duplicates(program, accepts);
  give_outputs_own_tensors(program);
}

}  // namespace hexglass
