// Rewrites that keep a program's results, to within rounding, and lower the compiler's estimate of its cycles.
#pragma once

#include "passes/rule.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {

// A Conv2d without groups, whose weights and bias are constants.
bool is_plain_convolution(Rewriter& rewriter, const Op& op);
// Such a convolution with a kernel of one element, and no stride or padding.
bool is_pointwise(Rewriter& rewriter, const Op& op);
// One op that works element by element on one tensor, with no constant but scalars.
bool is_activation(Rewriter& rewriter, const Op& op);

// The nearest op of this type that `x` comes from, through ops that keep the number of elements.
const Op* nearest(OpType op_type, Value x, int reach = 8);

struct ScaledValue {
  Value operand;
  double factor;
};
// `op` as a tensor times one constant, if it is that.
std::optional<ScaledValue> as_scaling(Rewriter& rewriter, const Op& op);

// The rules, each in the file of its name. Each looks at an op with one output, and back from there.
using SpeedRule = std::optional<Value>(Rewriter&, const Op&);
SpeedRule dequantize_rows, split_tables, fold_biases, fold_scales, merge_affine, fuse_quantized_norms, fold_rows,
    space_to_depth, dense_groups, fold_shuffles, order_pools, pool_for_mean, split_heads, scale_queries, stack_queries,
    look_up_sines, fold_upsampling, broadcast_for_tile, batch_as_rows, crop_kernels, split_dilated, cancel_transposes,
    fold_gains, widen_weights, half_weights, spread_masks;

}  // namespace hexglass
