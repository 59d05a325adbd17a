// What the guards' rules share.
#pragma once

#include "rewrite/pass.h"

namespace hexglass {

// Like apply_rule, but an op whose replacement cannot be made is not kept: this throws GuardRefused.
void apply_guard(Program& program, const Accepts& accepts, const Rule& rule);

// The op that computes `x` as the compiler sees it, to which a Cast between float types is nothing.
const Op* source_of(Value x);
const Op* source_of(Value x, std::string_view op_type);
// The compiler moves Reshapes and Transposes out of the way of a merge.
Value before_rearranging(Value x);
// The op that computes the elements of `x`, before any op of the `passed` types.
const Op* source_before(Value x, std::initializer_list<std::string_view> passed);
bool reads_constant(Builder& builder, const Op& op);

// `x` times one, which stops the compiler from merging the ops on either side.
Value shielded(Value x);
// The factor of such a shield.
Value one_like(Value x);
// The maximum of a quantised `x` and its lowest number, for the merges that would take in a shield.
Value fenced(Value x);

void narrow_ports(Program& program, const Accepts& accepts);
void flatten_norms(Program& program, const Accepts& accepts);
void flatten_lookups(Program& program, const Accepts& accepts);
void spell_out_borders(Program& program, const Accepts& accepts);
void keep_integers_wide(Program& program, const Accepts& accepts);
void add_large_borders(Program& program, const Accepts& accepts);
void sum_constants_in_halves(Program& program, const Accepts& accepts);
void bound_masks(Program& program, const Accepts& accepts);
void reroute_movement(Program& program, const Accepts& accepts);
void reroute_quantized(Program& program, const Accepts& accepts);
void keep_clipping(Program& program, const Accepts& accepts);
void round_small_tensors(Program& program, const Accepts& accepts);
void reshape_windows(Program& program, const Accepts& accepts);
void prevent_merges(Program& program, const Accepts& accepts);
void tile_afterwards(Program& program, const Accepts& accepts);

}  // namespace hexglass
