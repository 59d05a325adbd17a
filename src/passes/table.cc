#include "passes/table.h"

#include <algorithm>

#include "passes/guards/rules.h"
#include "passes/speed/rules.h"
#include "passes/transforms.h"
#include "program/link.h"

namespace hexglass {
namespace {

void drop_dead_ops(Program& program, PassContext& /*context*/) { drop_unused(program); }

void separate_outputs(Program& program, PassContext& /*context*/) { give_outputs_own_tensors(program); }

void simplify_again(Program& program, PassContext& context) {
  simplify_movement(program, context);
  drop_idle_transposes(program, context);
}

Pass for_speed(const SpeedRewrite& rewrite, SpeedRule* rule, Phase phase = Phase::speed,
               PassFunction after = simplify_movement) {
  const auto apply = [rule](Program& program, PassContext& context) {
    apply_rule(program, context, [rule](Rewriter& rewriter, const Op& op) {
      return op.outputs.size() == 1 && !op.inputs.empty() ? rule(rewriter, op) : std::nullopt;
    });
  };
  return {.phase = phase, .apply = apply, .after_change = std::move(after), .rewrite = rewrite};
}

}  // namespace

const std::vector<Pass>& all_passes() {
  using enum Phase;
  constexpr SpeedRewrite kFoldBiases{"fold_biases", "Moves an Add into the product or convolution before it",
                                     "A float constant, or one for each channel"};
  static const std::vector<Pass> kPasses = {
      {simplify, drop_dead_ops},
      {.phase = simplify,
       .apply = return_new_rows,
       .only_if = &PassSettings::narrows_ports,
       .rewrite =
           SpeedRewrite{"return_new_rows", "Gives only the new rows of a cache, which the host joins to the old ones",
                        "An output that continues an input of 4,096 elements or more. Not in precompiled models"}},
      {simplify, spell_out_updates},
      {simplify, simplify_movement},
      {simplify, drop_idle_transposes},

      {.phase = numerics, .apply = take_logarithms_early, .after_change = simplify_again},
      // It leaves the next one nothing to do.
      for_speed({"look_up_sines", "Takes the sines and cosines of positions from tables",
                 "Integers times at most 256 constant frequencies, as in a rotary embedding"},
                look_up_sines, numerics, simplify_again),
      {.phase = numerics, .apply = reduce_angles, .after_change = drop_idle_transposes},
      {numerics, compare_with_infinity},
      {numerics, split_factors},
      {numerics, shift_masks},

      for_speed({"dequantize_rows", "Dequantises the rows of a lookup in one op", "A uint8 table with one scale"},
                dequantize_rows),
      for_speed({"split_tables", "Looks a row up in pieces of 64 or 32",
                 "A constant table of more than 8 MiB on the NPU, whose width is a multiple of 32"},
                split_tables),
      for_speed({"widen_weights", "Stores 8-bit weights as FP16",
                 "Float activations of 32 rows or more, and at most 786,432 weights. They then take twice the memory"},
                widen_weights),
      for_speed({"broadcast_for_tile", "Lets an element-wise op broadcast what was repeated for it",
                 "Floats; a column that is repeated along its rows"},
                broadcast_for_tile),
      for_speed({"cancel_transposes", "Drops Transposes that undo each other across Reshapes and activations",
                 "Nothing else reads what lies between; not quantised"},
                cancel_transposes),
      for_speed(kFoldBiases, fold_biases),
      for_speed({"fold_gains", "Moves a layer scale into the product or convolution before it",
                 "A float constant for each channel, which leaves the weights their digits"},
                fold_gains),
      for_speed(kFoldBiases, fold_biases),  // The shift that follows a scale.
      for_speed({"scale_queries", "Applies attention's factor to the queries, and not to the keys or scores",
                 "Floats; one constant from 1/32 to 1; no more queries than keys"},
                scale_queries),
      for_speed({"stack_queries", "Makes the heads that share their keys the rows of one, and repeats no keys",
                 "At most 24 queries, which together make at most 32 rows or a multiple of 8"},
                stack_queries),
      for_speed(
          {"split_heads", "Runs attention on [groups of heads](#attention), each with its own rows of the weights",
           "The heads come from the columns of products, and have no constant bias each"},
          split_heads),
      for_speed({"spread_masks", "Repeats a padding mask for all queries once, for every head and layer",
                 "Floats; a batch of 2 or more; 32 queries or more, and a multiple of 8"},
                spread_masks),
      for_speed({"fold_scales", "Moves a factor, such as attention's, into the weights before it",
                 "One constant from 1/32 to 1"},
                fold_scales),
      for_speed(kFoldBiases, fold_biases),  // The shift of a HardSigmoid.
      for_speed(
          {"merge_affine", "Makes one scale and shift of two", "Constants of one shape, whose products FP16 holds"},
          merge_affine),
      for_speed(
          {"fuse_quantized_norms", "Runs a spelled-out layer norm as one op, without its inner roundings and clipping",
           "16-bit activations, over the last axis, whose squares have a step of at most 1/8 and whose ranges follow "
           "from "
           "each other"},
          fuse_quantized_norms),
      for_speed({"crop_kernels", "Drops the parts of a kernel that meet only padding", "A convolution without strides"},
                crop_kernels),
      for_speed({"split_dilated", "Sums a dilated convolution over groups of its channels",
                 "Floats, dilations of 4 or more, and more than 320 channels"},
                split_dilated),
      for_speed(
          {"fold_upsampling", "Makes one transposed convolution of an upsampling and the 3 × 3 convolution after it",
           "Floats; the nearest pixel, at twice the size, of 192 pixels or more"},
          fold_upsampling),
      for_speed({"dense_groups", "Joins a convolution's groups, with zeros between them",
                 "Groups that do not fill vectors of 32 channels, and at most 2^20 weights afterwards"},
                dense_groups),
      for_speed({"fold_shuffles", "Moves a channel shuffle into the convolution before it, or makes it one",
                 "Only channels move; at most 1,024 without such a convolution"},
                fold_shuffles),
      for_speed(
          {"order_pools", "Swaps an average pool and a 1 × 1 convolution",
           "Floats. A pool with strides and no padding goes first, and so does a convolution that halves the channels"},
          order_pools),
      for_speed({"pool_for_mean", "Takes a global average with a pool",
                 "A float image of 32 channels or more. It is square, with sides of at most 16, or of at most 64 that "
                 "halve to that; or it is padded to 4 by 4. Beyond 2,048 averages it only sums so small an image, or "
                 "drops a pool's stride"},
                pool_for_mean),
      for_speed({"space_to_depth", "Turns a first convolution's stride into channels",
                 "Stride 2, at most 8 channels, and even sides of 32 or more"},
                space_to_depth),
      for_speed({"batch_as_rows", "Runs a batch of lines as one image",
                 "A float 1-D convolution on a batch of 4 or more, with 16 steps or more in all"},
                batch_as_rows),
      for_speed({"fold_rows", "Folds a long 1-D convolution into rows",
                 "Floats, and rows of at least 24 that are longer than the kernel"},
                fold_rows),
      {.phase = speed,
       .apply = fold_tokens,
       .after_change = simplify_movement,
       .rewrite =
           SpeedRewrite{"fold_tokens",
                        "Keeps the rows of products in tiles of eight lines, through the norms and element-wise ops "
                        "between them",
                        "Floats. 16 to 31 rows (from 12 with attention), a multiple of 32 that meets a Sigmoid, or the "
                        "pixels of an image"}},

      {range, keep_in_range},

      {types, check_indices},
      {types, keep_weights_quantized},
      {types, use_matmul, &PassSettings::uses_matmul},
      {types, use_bfloat16, &PassSettings::uses_bfloat16},
      {types, use_float16, &PassSettings::uses_float16},
      {types, merge_duplicates},
      for_speed({"half_weights", "Hands the compiler FP16 weights, which saves memory and no cycles",
                 "32,768 weights or more"},
                half_weights, types, merge_duplicates),
      {types, separate_outputs},

      // Each sees what those before it have made, so those that add the most ops go first.
      {guards, narrow_ports, &PassSettings::narrows_ports},
      {guards, flatten_norms},
      {guards, flatten_lookups},
      {guards, spell_out_borders},
      {guards, keep_integers_wide},
      {guards, add_large_borders},
      {guards, sum_constants_in_halves},
      {guards, bound_masks, &PassSettings::overflows_to_nan},
      {guards, tile_afterwards},  // Gives ops new neighbours. It runs again at the end, for the shields.
      {guards, reroute_movement},
      {guards, reroute_quantized},
      {guards, keep_clipping},
      {guards, round_small_tensors},
      {guards, reshape_windows},
      {guards, part_stacked_images},
      {guards, prevent_merges},
      {guards, tile_afterwards},
      {guards, repeat_before_norms},
  };
  return kPasses;
}

std::vector<std::string> run_passes(Program& program, PassContext context, bool with_speed) {
  std::vector<std::string> applied;
  for (const Pass& pass : all_passes()) {
    if (pass.only_if != nullptr && !(context.settings.*pass.only_if)) continue;
    if (pass.rewrite && (!with_speed || context.speed.disabled.contains(pass.rewrite->name))) continue;
    const int earlier = context.replacements;
    pass.apply(program, context);
    if (context.replacements == earlier) continue;
    if (pass.rewrite && std::ranges::count(applied, pass.rewrite->name) == 0) applied.emplace_back(pass.rewrite->name);
    if (pass.after_change) pass.after_change(program, context);
  }
  return applied;
}

std::vector<SpeedRewrite> speed_rewrites() {
  std::vector<SpeedRewrite> all;
  for (const Pass& pass : all_passes()) {
    if (pass.rewrite && std::ranges::count(all, pass.rewrite->name, &SpeedRewrite::name) == 0)
      all.push_back(*pass.rewrite);
  }
  all.push_back({kHigherEffort, "Compiles in mode 3",
                 "20 million multiplications or more, and no mode is set. Not where float weights outnumber all other "
                 "elements six to one (ten for kernels), nor where most work is on images of at most 8 by 8, nor for "
                 "narrow attention on 257 to 511 tokens that fill no tiles"});
  return all;
}

}  // namespace hexglass
