#include "guards/guards.h"

#include "guards/rules.h"

namespace hexglass {

void apply_guards(Program& program, const Accepts& accepts, const GuardSettings& settings) {
  // Each sees what those before it have made, so those that add the most ops go first.
  if (!settings.keeps_port_types) narrow_ports(program, accepts);
  flatten_norms(program, accepts);
  flatten_lookups(program, accepts);
  spell_out_borders(program, accepts);
  keep_integers_wide(program, accepts);
  add_large_borders(program, accepts);
  sum_constants_in_halves(program, accepts);
  if (settings.overflows_to_nan) bound_masks(program, accepts);
  reroute_movement(program, accepts);
  reroute_quantized(program, accepts);
  keep_clipping(program, accepts);
  round_small_tensors(program, accepts);
  reshape_windows(program, accepts);
  prevent_merges(program, accepts);
  tile_afterwards(program, accepts);
}

}  // namespace hexglass
