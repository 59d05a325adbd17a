#include "rewrite/rewrite.h"

#include "program/link.h"

namespace hexglass {

void tidy(Program& program, const Accepts& accepts) {
  drop_unused(program);
  take_logarithms_early(program, accepts);
  simplify_movement(program, accepts);
  drop_idle_transposes(program, accepts);
  reduce_angles(program, accepts);
  drop_idle_transposes(program, accepts);
}

void finish(Program& program, const Accepts& accepts, const RewriteSettings& settings) {
  compare_with_infinity(program, accepts);
  check_indices(program, accepts);
  keep_weights_quantized(program, accepts);
  if (settings.uses_matmul) use_matmul(program, accepts);
  if (settings.uses_bfloat16) use_bfloat16(program, accepts);
  if (settings.uses_float16) use_float16(program, accepts);
  merge_duplicates(program, accepts);
}

}  // namespace hexglass
