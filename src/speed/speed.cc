#include "speed/speed.h"

#include "rewrite/rewrite.h"
#include "speed/rewriter.h"

namespace hexglass {
namespace {

struct Entry {
  SpeedRewrite description;
  Rewriter::Rule* rule;
};

const std::vector<Entry>& for_cycles() {
  static const std::vector<Entry> kEntries = {
      {{"dequantize_rows", "Dequantises the rows of a lookup in one op", "A uint8 table with one scale"},
       dequantize_rows},
      {{"split_tables", "Looks a row up in pieces of 64 or 32",
        "A constant table of 256 rows or more, whose width is a multiple of 32"},
       split_tables},
      {{"widen_weights", "Stores 8-bit weights as FP16",
        "Float activations of 32 rows or more, and at most 786,432 weights. They then take twice the memory"},
       widen_weights},
      {{"fold_biases", "Moves an Add into the product or convolution before it", "A float constant for each channel"},
       fold_biases},
      {{"fold_scales", "Moves a factor, such as attention's, into the weights before it",
        "One constant from 1/32 to 1"},
       fold_scales},
      {{"merge_affine", "Makes one scale and shift of two", "Constants of one shape, whose products FP16 holds"},
       merge_affine},
      {{"fuse_quantized_norms", "Runs a spelled-out layer norm as one op, without its inner roundings and clipping",
        "16-bit activations, over the last axis, whose squares have a step of at most 1/8 and whose ranges follow from "
        "each other"},
       fuse_quantized_norms},
      {{"dense_groups", "Joins a convolution's groups, with zeros between them",
        "Groups that do not fill vectors of 32 channels, and at most 2^20 weights afterwards"},
       dense_groups},
      {{"fold_shuffles", "Moves a channel shuffle into the convolution before it, or makes it one",
        "Only channels move; at most 1,024 without such a convolution"},
       fold_shuffles},
      {{"order_pools", "Swaps an average pool and a 1 × 1 convolution",
        "Floats. A pool with strides and no padding goes first, and so does a convolution that halves the channels"},
       order_pools},
      {{"pool_for_mean", "Takes a global average with a pool",
        "A square float image of at most 16 × 16, and 32 channels or more"},
       pool_for_mean},
      {{"space_to_depth", "Turns a first convolution's stride into channels",
        "Stride 2, at most 8 channels, and even sides of 32 or more"},
       space_to_depth},
      {{"fold_rows", "Folds a long 1-D convolution into rows",
        "Floats, and rows of at least 24 that are longer than the kernel"},
       fold_rows},
      {{"split_heads", "Runs attention on groups of heads",
        "Queries, keys and values straight from their weights, no mask for each head, and 128 × 128 scores or more"},
       split_heads},
  };
  return kEntries;
}

const std::vector<Entry>& for_memory() {
  static const std::vector<Entry> kEntries = {
      {{"half_weights", "Hands the compiler FP16 weights, which saves memory and no cycles", "32,768 weights or more"},
       half_weights}};
  return kEntries;
}

// `after` follows each that changes something.
std::vector<std::string> apply_all(const std::vector<Entry>& entries, Program& program, const Accepts& accepts,
                                   const SpeedSettings& settings, void (*after)(Program&, const Accepts&)) {
  std::vector<std::string> applied;
  for (const auto& [description, rule] : entries) {
    if (settings.disabled.contains(description.name) || !Rewriter::apply(program, accepts, settings, rule)) continue;
    applied.emplace_back(description.name);
    after(program, accepts);
  }
  return applied;
}

}  // namespace

std::vector<SpeedRewrite> speed_rewrites() {
  std::vector<SpeedRewrite> all;
  for (const auto* entries : {&for_cycles(), &for_memory()}) {
    for (const Entry& entry : *entries) all.push_back(entry.description);
  }
  all.push_back({kHigherEffort, "Compiles in mode 3", "20 million multiplications or more, and no mode is set"});
  return all;
}

std::vector<std::string> speed_up(Program& program, const Accepts& accepts, const SpeedSettings& settings) {
  return apply_all(for_cycles(), program, accepts, settings, simplify_movement);
}

std::vector<std::string> shrink(Program& program, const Accepts& accepts, const SpeedSettings& settings) {
  return apply_all(for_memory(), program, accepts, settings, merge_duplicates);
}

bool repays_higher_effort(const Program& program) {
  constexpr int64_t kFewestProducts = 20'000'000;
  int64_t products = 0;
  for (const Op& op : program.ops) {
    const bool is_convolution = op.type.ends_with("Conv2d");
    if (!is_convolution && op.type != "FullyConnected" && op.type != "MatMul") continue;
    const Shape& weights = program.tensors[op.inputs[1]].shape;
    const int64_t depth = is_convolution ? element_count(weights, 0, 3) : program.tensors[op.inputs[0]].shape.back();
    products +=
        std::min(kFewestProducts, element_count(Shape{element_count(program.tensors[op.outputs[0]].shape), depth}));
  }
  return products >= kFewestProducts;
}

}  // namespace hexglass
