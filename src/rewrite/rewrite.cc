#include "rewrite/rewrite.h"

#include "program/link.h"

namespace hexglass {

void rewrite(Program& program, const Accepts& accepts) {
  simplify_movement(program, accepts);
  reduce_angles(program, accepts);
  drop_idle_transposes(program, accepts);
  sum_constants_in_halves(program, accepts);
  check_indices(program, accepts);
  prevent_merges(program, accepts);
  keep_weights_quantized(program, accepts);
  merge_duplicates(program, accepts);
  give_outputs_own_tensors(program);
}

}  // namespace hexglass
