// The passes that simplify a program, protect its numbers and choose its types. table.cc has their order.
#pragma once

#include "passes/rule.h"

namespace hexglass {

void simplify_movement(Program& program, PassContext& context);
void return_new_rows(Program& program, PassContext& context);
void fold_tokens(Program& program, PassContext& context);
void spell_out_updates(Program& program, PassContext& context);
void take_logarithms_early(Program& program, PassContext& context);
void reduce_angles(Program& program, PassContext& context);
void drop_idle_transposes(Program& program, PassContext& context);
void keep_weights_quantized(Program& program, PassContext& context);
void check_indices(Program& program, PassContext& context);
void compare_with_infinity(Program& program, PassContext& context);
void split_factors(Program& program, PassContext& context);
void shift_masks(Program& program, PassContext& context);
void keep_in_range(Program& program, PassContext& context);
void use_matmul(Program& program, PassContext& context);
void use_bfloat16(Program& program, PassContext& context);
void use_float16(Program& program, PassContext& context);
void merge_duplicates(Program& program, PassContext& context);

}  // namespace hexglass
