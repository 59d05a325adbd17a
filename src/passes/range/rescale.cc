// before: FullyConnected(w) -> Add -> RmsNorm(epsilon)
// after:  FullyConnected(w / 512) -> Add -> RmsNorm(epsilon / 512^2)
//
// Tensors that are joined by sums, pools and movement form a group, and share an exponent. Weights, tables and epsilons
// absorb it, so that it mostly costs no op.
#include "passes/range/rescale.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/weights.h"
#include "passes/speed/weights.h"
#include "program/arithmetic.h"

namespace hexglass {
namespace {

// Weights of this size still have all their digits, and so have most of their smaller neighbours.
constexpr double kLeastTypicalWeight = 0x1p-10;
// Nothing is known of an input's usual size.
constexpr int kMostBitsOfInputs = 4;
constexpr int kMostBits = 14;

enum class Scaling {
  // It needs its operands as they are.
  fixed,
  // Its result scales with all its operands together.
  joint,
  // It has constant weights, which make up for any exponents of operand and result.
  weighted,
  // Its result scales with one of two operands.
  one_sided,
  norm
};

int whole_bits(double ratio) {
  return ratio >= 1 ? static_cast<int>(std::min<double>(std::log2(ratio), kMostBits)) : 0;
}

Value times_power_of_two(Value x, int exponent) {
  const double factor = std::ldexp(1, exponent);
  if (exponent == 0) return x;
  if (!x.constant()) return x * factor;
  if (x.rank() == 0) return scalar(x, x.constant()->numbers()[0] * factor);
  if (x.constant()->stored_form() == nullptr) return scaled_weights(x, 0, {factor});
  QuantizedWeights stored = *x.constant()->stored_form();
  std::vector<double> scales = stored.scales.numbers();
  for (double& scale : scales) scale *= factor;
  stored.scales = Constant::of({ElementType::float32, stored.scales.shape()}, scales);
  return x.builder().constant(dequantized(stored, x.type()));
}

class Rescaler {
 public:
  Rescaler(Program& program, const Bounds& bounds)
      : program_(program), bounds_(bounds), groups_(program.tensors.size()) {
    std::iota(groups_.begin(), groups_.end(), 0);
    for (const Op& op : program.ops) {
      for (const TensorId id : scaled_operands(op)) {
        if (!is_constant(id)) groups_[group_of(id)] = group_of(op.outputs[0]);
      }
      if (scaling_of(op) != Scaling::joint) continue;
      for (const TensorId id : op.outputs) groups_[group_of(id)] = group_of(op.outputs[0]);
    }
  }

  std::vector<Bound> run(int headroom) && {
    std::vector<Bound> held(program_.tensors.size());
    for (const Port& input : program_.inputs) held[input.tensor] = bounds_.of(input.tensor);
    for (const Op& op : program_.ops) {
      for (const TensorId id : op.outputs) held[id] = bounds_.of(id);
    }
    choose_exponents(headroom);
    if (!exponents_.empty()) rewrite(held);
    return held;
  }

 private:
  struct Group {
    double largest = 0;
    bool ends_in_norm = false, needs_extra_ops = false, holds_mask = false;
    std::vector<const Op*> makers, readers;
    std::vector<TensorId> given;
  };

  bool is_constant(TensorId id) const { return program_.tensors[id].constant.has_value(); }
  bool holds_floats(TensorId id) const { return is_float(program_.tensors[id].type); }

  TensorId group_of(TensorId id) {
    while (groups_[id] != id) id = groups_[id] = groups_[groups_[id]];
    return id;
  }

  Scaling scaling_of(const Op& op) const {
    const auto is_float_constant = [&](TensorId id) { return is_constant(id) && holds_floats(id); };
    if (op.inputs.empty() || !holds_floats(op.outputs[0])) return Scaling::fixed;
    if (op.type == OpType::ElementWiseSelect) return Scaling::joint;
    if (!holds_floats(op.inputs[0])) return Scaling::fixed;
    const bool has_weights = std::all_of(op.inputs.begin() + 1, op.inputs.end(), is_float_constant);
    if (has_trait(op.type, kNormalises)) return has_weights ? Scaling::norm : Scaling::fixed;
    if (has_trait(op.type, kHasWeights) || op.type == OpType::ElementWiseMultiply) {
      if (has_weights) return Scaling::weighted;
      const bool is_plain = op.inputs.size() == 2 && op.inputs[0] != op.inputs[1] && holds_floats(op.inputs[1]);
      return is_plain ? Scaling::one_sided : Scaling::fixed;
    }
    const bool is_joint =
        has_trait(op.type, kPicksFromFirst) || has_trait(op.type, kPicksFromAny) || has_trait(op.type, kAverages) ||
        is_one_of(op.type, {OpType::Cast, OpType::ElementWiseAbs, OpType::ElementWiseAdd, OpType::ElementWiseNeg,
                            OpType::ElementWiseSubtract, OpType::Prelu, OpType::ReduceSum, OpType::Relu});
    return is_joint ? Scaling::joint : Scaling::fixed;
  }

  // Of a product's two operands, the one that goes with its result: not a gate, which has a function before it.
  size_t scaled_side(const Op& op) const {
    const auto is_gate = [&](size_t index) { return bounds_.of(op.inputs[index]).low > -1; };
    if (is_constant(op.inputs[0]) || is_gate(0) != is_gate(1)) return is_constant(op.inputs[0]) || is_gate(0) ? 1 : 0;
    return bounds_.of(op.inputs[1]).largest() >= bounds_.of(op.inputs[0]).largest() ? 1 : 0;
  }

  // Those that must have the exponent of the result.
  std::vector<TensorId> scaled_operands(const Op& op) const {
    const Scaling scaling = scaling_of(op);
    if (scaling == Scaling::one_sided) return {op.inputs[scaled_side(op)]};
    if (scaling != Scaling::joint) return {};
    std::vector<TensorId> operands = op.type == OpType::Prelu ? std::vector{op.inputs[0]} : op.inputs;
    std::erase_if(operands, [&](TensorId id) { return !holds_floats(id); });
    return operands;
  }

  std::map<TensorId, Group> survey() {
    std::map<TensorId, Group> groups;
    for (const Port& input : program_.inputs) {
      groups[group_of(input.tensor)].given.push_back(input.tensor);
      groups[group_of(input.tensor)].needs_extra_ops = true;
    }
    for (const Port& output : program_.outputs) groups[group_of(output.tensor)].needs_extra_ops = true;
    for (const Op& op : program_.ops) {
      const Scaling scaling = scaling_of(op);
      const std::vector<TensorId> scaled = scaled_operands(op);
      if (holds_floats(op.outputs[0])) {
        Group& own = groups[group_of(op.outputs[0])];
        own.largest = std::max(own.largest, bounds_.of(op.outputs[0]).largest());
        own.holds_mask = own.holds_mask || bounds_.of(op.outputs[0]).holds_mask;
        const bool absorbs = scaling == Scaling::weighted || (scaling == Scaling::norm && op.inputs.size() > 1);
        if (absorbs) own.makers.push_back(&op);
        if (!absorbs && scaled.empty()) own.given.push_back(op.outputs[0]);
        std::ranges::copy_if(scaled, std::back_inserter(own.given), [&](TensorId id) { return is_constant(id); });
      }
      for (const TensorId id : op.inputs) {
        if (is_constant(id) || !holds_floats(id) || std::ranges::count(scaled, id) > 0) continue;
        Group& read = groups[group_of(id)];
        if (scaling == Scaling::weighted) read.readers.push_back(&op);
        read.ends_in_norm = read.ends_in_norm || scaling == Scaling::norm;
        read.needs_extra_ops = read.needs_extra_ops || (scaling != Scaling::norm && scaling != Scaling::weighted);
      }
    }
    return groups;
  }

  WeightSizes weight_sizes(const Op& op) const { return sizes_of(program_.tensors[op.inputs[1]].constant.value()); }

  // The largest exponent that costs the group's sources no digits.
  int harmless_bits(const Group& group) const {
    int bits = kMostBits;
    for (const Op* maker : group.makers)
      bits = std::min(bits, whole_bits(weight_sizes(*maker).typical / kLeastTypicalWeight));
    for (const TensorId id : group.given) {
      const std::optional<Constant>& constant = program_.tensors[id].constant;
      // A bias may be tiny, and matters little then.
      if (constant && std::ranges::count_if(constant->shape(), [](int64_t extent) { return extent > 1; }) < 2) continue;
      const double largest = bounds_.of(id).largest(), typical = constant ? sizes_of(*constant).typical : largest / 256;
      if (typical > 0)
        bits = std::min(
            bits, largest >= kLargestHalf && !constant ? kMostBitsOfInputs : whole_bits(typical / kLeastTypicalWeight));
    }
    return bits;
  }

  void choose_exponents(int headroom) {
    for (const auto& [id, group] : survey()) {
      if (group.largest <= kLargestHalf || group.holds_mask) continue;
      const int needed = whole_bits(group.largest / kLargestHalf) + 1;
      int bits = 0;
      // Without a bound, the values may as well be tiny.
      if (std::isfinite(group.largest) && (group.ends_in_norm || !group.needs_extra_ops))
        bits = std::min(needed, harmless_bits(group));
      if (!group.ends_in_norm && bits < needed) bits = 0;
      bits = std::min({bits + headroom, needed, kMostBits});
      for (const Op* reader : bits > 0 ? group.readers : std::vector<const Op*>())
        bits = std::min(bits, whole_bits(kLargestHalf / std::max(weight_sizes(*reader).largest(), 1.0)));
      if (bits > 0) exponents_[id] = bits;
    }
  }

  void rewrite(std::vector<Bound>& held) {
    Builder builder(program_);
    // By tensor: the exponent with which its op gives it.
    std::vector<int> given(program_.tensors.size());
    std::map<std::pair<TensorId, int>, TensorId> converted;
    // NOLINTNEXTLINE(performance-unnecessary-value-param): it may be one of the bounds, which this moves
    const auto scale_bound = [&](TensorId id, Bound bound, int exponent) {
      held.resize(program_.tensors.size());
      held[id] = {std::ldexp(bound.low, exponent), std::ldexp(bound.high, exponent), nullptr, bound.holds_mask};
    };
    const auto with_exponent = [&](TensorId id, int exponent) {
      const auto [entry, is_new] = converted.emplace(std::pair(id, exponent), id);
      if (!is_new || exponent == given[id]) return entry->second;
      entry->second = times_power_of_two(builder.value(id), given[id] - exponent).id();
      scale_bound(entry->second, held[id], given[id] - exponent);
      return entry->second;
    };
    for (Op& op : std::exchange(program_.ops, {})) {
      builder.set_origin(op.origin.nodes);
      const Scaling scaling = scaling_of(op);
      const std::vector<TensorId> scaled = scaled_operands(op);
      const auto chosen = exponents_.find(group_of(op.outputs[0]));
      const bool can_scale = scaling != Scaling::fixed && op.type != OpType::L2Norm;
      const int result = can_scale && chosen != exponents_.end() ? chosen->second : 0;
      const int operand = op.inputs.empty() ? 0 : given[op.inputs[0]];
      for (size_t index = 0; index < op.inputs.size(); ++index) {
        TensorId& id = op.inputs[index];
        if (scaling == Scaling::weighted || scaling == Scaling::norm) {
          if (index > 0) id = with_exponent(id, scaling == Scaling::weighted && index == 1 ? result - operand : result);
        } else {
          id = with_exponent(id, std::ranges::count(scaled, id) > 0 ? result : 0);
        }
      }
      if (scaling == Scaling::norm && op.params.contains("epsilon"))
        op.params["epsilon"] = std::ldexp(std::get<float>(op.params["epsilon"]), -2 * operand);
      for (const TensorId id : op.outputs) {
        given[id] = result;
        scale_bound(id, held[id], -result);
      }
      builder.append(std::move(op));
    }
    for (Port& output : program_.outputs) {
      builder.set_origin(program_.tensors[output.tensor].origin.nodes);
      output.tensor = with_exponent(output.tensor, 0);
    }
    held.resize(program_.tensors.size());
  }

  Program& program_;
  const Bounds& bounds_;
  // Each tensor leads to the one that stands for its group.
  std::vector<TensorId> groups_;
  // Of the groups that have one.
  std::map<TensorId, int> exponents_;
};

}  // namespace

std::vector<Bound> rescale(Program& program, const Bounds& bounds, int headroom) {
  return Rescaler(program, bounds).run(headroom);
}

}  // namespace hexglass
