#include "passes/range/masks.h"

#include <algorithm>
#include <set>

namespace hexglass {
namespace {

enum class MaskUse { absorbed, passed_on, needed };

class MaskUses {
 public:
  explicit MaskUses(const Program& program) : program_(program), is_switch_(program.tensors.size()) {
    for (const Op& op : program.ops) {
      if (op.inputs.empty()) continue;
      const bool converts = op.type == OpType::Cast && program.tensors[op.inputs[0]].type == ElementType::boolean;
      if (op.type == OpType::ReduceMax) maxima_.emplace(op.inputs[0], op.outputs[0]);
      is_switch_[op.outputs[0]] = converts || (has_trait(op.type, kComputesNothing) && is_switch_[op.inputs[0]]);
    }
  }

  MaskUse of(const Op& op, size_t index) const {
    if (is_one_of(op.type, {OpType::Softmax, OpType::ElementWiseExp, OpType::Sigmoid, OpType::Argmax, OpType::Relu}))
      return MaskUse::absorbed;
    if (op.type == OpType::ReluMinMax)
      return std::get<float>(op.params.at("min_value")) > -kLargestHalf ? MaskUse::absorbed : MaskUse::passed_on;
    if (!is_float(program_.tensors[op.outputs[0]].type))
      return has_trait(op.type, kCompares) && other(op, index).constant ? MaskUse::absorbed : MaskUse::needed;
    return passes_on(op, index) ? MaskUse::passed_on : MaskUse::needed;
  }

 private:
  const Tensor& other(const Op& op, size_t index) const { return program_.tensors[op.inputs[1 - index]]; }

  bool passes_on(const Op& op, size_t index) const {
    // A mask that has been scaled by this still hides a score.
    constexpr double kSmallestFactor = 1.0 / 64;
    if (op.type == OpType::ElementWiseAdd || has_trait(op.type, kComputesNothing) ||
        has_trait(op.type, kPicksFromFirst) || has_trait(op.type, kPicksFromAny))
      return true;
    // Exports from PyTorch write a mask into a slice of another.
    if (is_one_of(op.type, {OpType::ScatterElements, OpType::ScatterNd}))
      return !op.params.contains("reduction") || std::get<uint32_t>(op.params.at("reduction")) == 0;
    if (op.type == OpType::ElementWiseSubtract) return index == 0 || maxima_.contains({op.inputs[0], op.inputs[1]});
    if (op.type != OpType::ElementWiseMultiply && (op.type != OpType::ElementWiseDivide || index != 0)) return false;
    const std::optional<Constant>& constant = other(op, index).constant;
    const double number = constant ? constant->scalar().value_or(0) : 0;
    if (op.type == OpType::ElementWiseDivide) return number > 0 && 1 / number >= kSmallestFactor;
    return number >= kSmallestFactor || is_switch_[op.inputs[1 - index]];
  }

  const Program& program_;
  // Whether the tensor holds only zeros and ones.
  std::vector<bool> is_switch_;
  // A tensor and its ReduceMax, by which it may be shifted.
  std::set<std::pair<TensorId, TensorId>> maxima_;
};

}  // namespace

std::vector<bool> tolerates_masks(const Program& program) {
  const MaskUses uses(program);
  std::vector<bool> tolerates(program.tensors.size(), true);
  for (const Port& output : program.outputs) tolerates[output.tensor] = tolerates[output.tensor] && output.is_mask;
  std::for_each(program.ops.rbegin(), program.ops.rend(), [&](const Op& op) {
    const bool results_do = std::ranges::all_of(op.outputs, [&](TensorId id) -> bool { return tolerates[id]; });
    for (size_t index = 0; index < op.inputs.size(); ++index) {
      const MaskUse use = uses.of(op, index);
      if (use == MaskUse::needed || (use == MaskUse::passed_on && !results_do)) tolerates[op.inputs[index]] = false;
    }
  });
  return tolerates;
}

}  // namespace hexglass
