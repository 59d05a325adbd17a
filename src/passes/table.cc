#include "passes/table.h"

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
  static const std::vector<Pass> kPasses = {
      {simplify, drop_dead_ops},
      {simplify, simplify_movement},
      {simplify, drop_idle_transposes},

      {.phase = numerics, .apply = take_logarithms_early, .after_change = simplify_again},
      {.phase = numerics, .apply = reduce_angles, .after_change = drop_idle_transposes},
      {numerics, compare_with_infinity},
      {numerics, split_factors},
      {numerics, shift_masks},

      for_speed({"dequantize_rows", "Dequantises the rows of a lookup in one op", "A uint8 table with one scale"},
                dequantize_rows),
      for_speed({"split_tables", "Looks a row up in pieces of 64 or 32",
                 "A constant table of 256 rows or more, whose width is a multiple of 32"},
                split_tables),
      for_speed({"widen_weights", "Stores 8-bit weights as FP16",
                 "Float activations of 32 rows or more, and at most 786,432 weights. They then take twice the memory"},
                widen_weights),
      for_speed({"fold_biases", "Moves an Add into the product or convolution before it",
                 "A float constant for each channel"},
                fold_biases),
      for_speed({"fold_scales", "Moves a factor, such as attention's, into the weights before it",
                 "One constant from 1/32 to 1"},
                fold_scales),
      for_speed(
          {"merge_affine", "Makes one scale and shift of two", "Constants of one shape, whose products FP16 holds"},
          merge_affine),
      for_speed(
          {"fuse_quantized_norms", "Runs a spelled-out layer norm as one op, without its inner roundings and clipping",
           "16-bit activations, over the last axis, whose squares have a step of at most 1/8 and whose ranges follow "
           "from "
           "each other"},
          fuse_quantized_norms),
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
                 "A square float image of at most 16 × 16, and 32 channels or more"},
                pool_for_mean),
      for_speed({"space_to_depth", "Turns a first convolution's stride into channels",
                 "Stride 2, at most 8 channels, and even sides of 32 or more"},
                space_to_depth),
      for_speed({"fold_rows", "Folds a long 1-D convolution into rows",
                 "Floats, and rows of at least 24 that are longer than the kernel"},
                fold_rows),
      for_speed(
          {"split_heads", "Runs attention on groups of heads",
           "Queries, keys and values straight from their weights, no mask for each head, and 128 × 128 scores or more"},
          split_heads),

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
      {guards, prevent_merges},
      {guards, tile_afterwards},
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
    if (pass.rewrite) applied.emplace_back(pass.rewrite->name);
    if (pass.after_change) pass.after_change(program, context);
  }
  return applied;
}

std::vector<SpeedRewrite> speed_rewrites() {
  std::vector<SpeedRewrite> all;
  for (const Pass& pass : all_passes()) {
    if (pass.rewrite) all.push_back(*pass.rewrite);
  }
  all.push_back({kHigherEffort, "Compiles in mode 3", "20 million multiplications or more, and no mode is set"});
  return all;
}

bool repays_higher_effort(const Program& program) {
  constexpr int64_t kFewestProducts = 20'000'000;
  int64_t products = 0;
  for (const Op& op : program.ops) {
    const bool is_convolution = has_trait(op.type, kConvolves2d);
    if (!is_convolution && op.type != OpType::FullyConnected && op.type != OpType::MatMul) continue;
    const Shape& weights = program.tensors[op.inputs[1]].shape;
    const int64_t depth = is_convolution ? element_count(weights, 0, 3) : program.tensors[op.inputs[0]].shape.back();
    products +=
        std::min(kFewestProducts, element_count(Shape{element_count(program.tensors[op.outputs[0]].shape), depth}));
  }
  return products >= kFewestProducts;
}

}  // namespace hexglass
