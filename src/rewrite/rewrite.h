#pragma once

#include "rewrite/pass.h"

namespace hexglass {

struct RewriteSettings {
  bool uses_bfloat16 = false;
  bool uses_matmul = false;
  // v68 computes float32 as it is, with kernels that are missing or wrong.
  bool uses_float16 = false;
  bool overflows_to_nan = false;
};

// Removes what the lowerings have put around themselves.
void tidy(Program& program, const Accepts& accepts);
// Gives each op the types in which it is to be compiled. Rewrites for speed go before it.
void finish(Program& program, const Accepts& accepts, const RewriteSettings& settings = {});

// The passes.
void simplify_movement(Program& program, const Accepts& accepts);
void take_logarithms_early(Program& program, const Accepts& accepts);
void reduce_angles(Program& program, const Accepts& accepts);
void drop_idle_transposes(Program& program, const Accepts& accepts);
void keep_weights_quantized(Program& program, const Accepts& accepts);
void check_indices(Program& program, const Accepts& accepts);
void compare_with_infinity(Program& program, const Accepts& accepts);
void use_matmul(Program& program, const Accepts& accepts);
void use_bfloat16(Program& program, const Accepts& accepts);
void use_float16(Program& program, const Accepts& accepts);
void merge_duplicates(Program& program, const Accepts& accepts);

}  // namespace hexglass
