#pragma once

#include "rewrite/pass.h"

namespace hexglass {

// Runs all passes, and leaves the program ready to compile.
void rewrite(Program& program, const Accepts& accepts);

// The passes, one to a file.
void simplify_movement(Program& program, const Accepts& accepts);
void reduce_angles(Program& program, const Accepts& accepts);
void drop_idle_transposes(Program& program, const Accepts& accepts);
void keep_weights_quantized(Program& program, const Accepts& accepts);
void sum_constants_in_halves(Program& program, const Accepts& accepts);
void check_indices(Program& program, const Accepts& accepts);
void prevent_merges(Program& program, const Accepts& accepts);
void merge_duplicates(Program& program, const Accepts& accepts);

}  // namespace hexglass
