#pragma once

#include "program/arithmetic.h"
#include "program/movement.h"
#include "speed/speed.h"

namespace hexglass {

// What a rule for speed works with. Such a rule looks at an op with one output, and back from there.
class Rewriter {
 public:
  using Rule = std::optional<Value>(Rewriter&, const Op&);

  // Whether it changed anything.
  static bool apply(Program& program, const Accepts& accepts, const SpeedSettings& settings, Rule* rule);

  const SpeedSettings& settings() const { return settings_; }
  Builder& builder() const { return *builder_; }
  Value input(const Op& op, size_t index) const { return builder_->value(op.inputs.at(index)); }
  Value output(const Op& op) const { return builder_->value(op.outputs[0]); }

  // The op that computes `x`, if it has one result and nothing else reads that. Only such an op can be rebuilt without
  // doing its work twice.
  std::optional<Op> sole_source(Value x) const;
  std::optional<Op> sole_source(Value x, std::string_view op_type) const;
  // The new ops stand for `op` too.
  void absorb(const Op& op);
  // `op` again, absorbed, with other inputs and perhaps another result.
  Value again(const Op& op, const std::vector<Value>& inputs, const std::optional<TensorType>& result = std::nullopt);

 private:
  Rewriter(const Program& program, const SpeedSettings& settings);
  int readers(TensorId id) const;

  const SpeedSettings& settings_;
  Builder* builder_ = nullptr;
  std::map<TensorId, int> readers_;
  std::set<NodeId> origin_;
};

// A Conv2d without groups, whose weights and bias are constants.
bool is_plain_convolution(const Rewriter& rewriter, const Op& op);
// Such a convolution with a kernel of one element, and no stride or padding.
bool is_pointwise(const Rewriter& rewriter, const Op& op);
// One op that works element by element on one tensor, with no constant but scalars.
bool is_activation(const Rewriter& rewriter, const Op& op);

// The rules, each in the file of its name.
Rewriter::Rule dequantize_rows, split_tables, fold_biases, fold_scales, merge_affine, fuse_quantized_norms, fold_rows,
    space_to_depth, dense_groups, fold_shuffles, order_pools, pool_for_mean, split_heads, widen_weights, half_weights;

}  // namespace hexglass
