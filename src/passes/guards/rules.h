// What the guards' rules share.
#pragma once

#include "passes/rule.h"

namespace hexglass {

// Like apply_rule, but an op whose replacement cannot be made is not kept: this throws GuardRefused.
void apply_guard(Program& program, PassContext& context, const Rule& rule);

// The op that computes `x` as the compiler sees it, to which a Cast between float types is nothing.
const Op* source_of(Value x);
const Op* source_of(Value x, OpType op_type);
// The compiler moves Reshapes and Transposes out of the way of a merge.
Value before_rearranging(Value x);
// The op that computes the elements of `x`, before any op of the `passed` types.
const Op* source_before(Value x, std::initializer_list<OpType> passed);
bool reads_constant(Builder& builder, const Op& op);

// `x` times one, which stops the compiler from merging the ops on either side.
Value shielded(Value x);
// The factor of such a shield.
Value one_like(Value x);
// The maximum of a quantised `x` and its lowest number, for the merges that would take in a shield.
Value fenced(Value x);

void narrow_ports(Program& program, PassContext& context);
void flatten_norms(Program& program, PassContext& context);
void repeat_before_norms(Program& program, PassContext& context);
void part_stacked_images(Program& program, PassContext& context);
void flatten_lookups(Program& program, PassContext& context);
void spell_out_borders(Program& program, PassContext& context);
void keep_integers_wide(Program& program, PassContext& context);
void add_large_borders(Program& program, PassContext& context);
void sum_constants_in_halves(Program& program, PassContext& context);
void bound_masks(Program& program, PassContext& context);
void reroute_movement(Program& program, PassContext& context);
void reroute_quantized(Program& program, PassContext& context);
void coarsen_products(Program& program, PassContext& context);
void keep_clipping(Program& program, PassContext& context);
void round_small_tensors(Program& program, PassContext& context);
void reshape_windows(Program& program, PassContext& context);
void prevent_merges(Program& program, PassContext& context);
void tile_afterwards(Program& program, PassContext& context);

}  // namespace hexglass
