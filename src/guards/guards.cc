#include "guards/guards.h"

#include "guards/rules.h"

namespace hexglass {

void apply_guards(Program& program, const Accepts& accepts, bool overflows_to_nan) {
  // Each sees what those before it have made, so those that add the most ops go first.
  keep_integers_wide(program, accepts);
  add_large_borders(program, accepts);
  sum_constants_in_halves(program, accepts);
  if (overflows_to_nan) bound_masks(program, accepts);
  reroute_movement(program, accepts);
  round_small_tensors(program, accepts);
  turn_narrow_pools(program, accepts);
  prevent_merges(program, accepts);
  tile_afterwards(program, accepts);
}

}  // namespace hexglass
