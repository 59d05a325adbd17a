// An overflow leaves a mark of 65,504 or more. Products take that for infinity, and sums and movement keep it, so one
// sentinel at the end of such a chain serves all of it. Norms, quotients and most functions hide it.
#include "passes/range/exposure.h"

#include <algorithm>

#include "passes/range/masks.h"

namespace hexglass {
namespace {

// Below this, a sentinel of its own costs a tensor next to nothing.
constexpr int64_t kFewestCostlyElements = 4096;

// What an op does with a mark in one of its operands.
enum class Passage {
  // Every mark shows in the result.
  shows,
  // A mark shows, unless its element has no part in the result.
  picks,
  // The result is right for any number that large.
  saturates,
  hides
};

class ExposureFinder {
 public:
  ExposureFinder(const Program& program, const std::vector<Bound>& bounds, const PassContext& context)
      : program_(program),
        bounds_(bounds),
        context_(context),
        tolerates_masks_(tolerates_masks(program)),
        readers_(program.tensors.size()),
        is_seen_(program.tensors.size()),
        is_harmless_(program.tensors.size()) {
    for (const Op& op : program.ops) {
      for (size_t index = 0; index < op.inputs.size(); ++index) readers_[op.inputs[index]].push_back({&op, index});
    }
    for (const Port& output : program.outputs) is_seen_[output.tensor] = true;
  }

  std::vector<Exposure> find() {
    std::for_each(program_.ops.rbegin(), program_.ops.rend(), [&](const Op& op) {
      for (const TensorId id : op.outputs) {
        if (is_float(program_.tensors[id].type)) judge(op, id);
      }
      watch_domain(op);
    });
    std::ranges::reverse(found_);
    return found_;
  }

  bool may_overflow() const { return may_overflow_; }

 private:
  struct Reader {
    const Op* op;
    size_t index;
  };

  const std::optional<Constant>& constant_at(const Op& op, size_t index) const {
    return program_.tensors[op.inputs[index]].constant;
  }

  // Whether the result may be out of range although no tensor before it is.
  bool can_overflow_first(const Op& op) const {
    const bool only_picks =
        has_trait(op.type, kPicksFromFirst) || has_trait(op.type, kPicksFromAny) || has_trait(op.type, kAverages) ||
        has_trait(op.type, kComputesNothing) ||
        is_one_of(op.type, {OpType::Relu, OpType::ReluMinMax, OpType::Gelu, OpType::HardSwish, OpType::ElementWiseAbs,
                            OpType::ElementWiseNeg, OpType::Elu, OpType::TopK, OpType::ElementWiseFloor,
                            OpType::ElementWiseCeil, OpType::ElementWiseRound, OpType::GridSample, OpType::RoiAlign});
    // The steps that bring an angle into one turn only make it smaller.
    if (op.origin.nodes.size() == 1 && stands_for(op, {"Cos", "Sin"})) return false;
    if (op.type == OpType::Cast) return !is_float(program_.tensors[op.inputs[0]].type);
    if (op.type == OpType::ElementWiseMultiply) return size_of_factor(op, 0) > 1 && size_of_factor(op, 1) > 1;
    const auto is_too_large = [&](TensorId id) {
      const Tensor& tensor = program_.tensors[id];
      return tensor.constant && is_float(tensor.type) && sizes_of(*tensor.constant).largest() > kLargestHalf;
    };
    return !only_picks || std::ranges::any_of(op.inputs, is_too_large);
  }

  double size_of_factor(const Op& op, size_t index) const {
    return constant_at(op, index) ? sizes_of(*constant_at(op, index)).largest() : bounds_[op.inputs[index]].largest();
  }

  Passage passage(const Op& op, size_t index, const Op& source) const {
    if (op.type == OpType::Quantize) return Passage::saturates;
    if (has_trait(op.type, kCompares)) return constant_at(op, 1 - index) ? Passage::saturates : Passage::hides;
    if (!is_float(program_.tensors[op.outputs[0]].type)) return Passage::hides;
    if (is_one_of(op.type, {OpType::Sigmoid, OpType::Tanh, OpType::ElementWiseSign})) return Passage::saturates;
    if (op.type == OpType::ReluMinMax) {
      // From v81 on, only a product overflows to something that has a sign.
      const bool has_sign = !context_.settings.overflows_to_nan || has_trait(source.type, kHasWeights);
      const bool is_closed = std::get<float>(op.params.at("max_value")) < kOverflowMark;
      if (is_closed && std::get<float>(op.params.at("min_value")) > -kOverflowMark && has_sign)
        return Passage::saturates;
      return is_closed ? Passage::hides : Passage::picks;
    }
    // Its sentinel would see only the mask.
    if (bounds_[op.outputs[0]].holds_mask)
      return op.type == OpType::ElementWiseMultiply && constant_at(op, 1 - index) ? Passage::saturates : Passage::hides;
    if (may_cancel_marks(op, index)) return Passage::hides;
    if (has_trait(op.type, kHasWeights) ||
        is_one_of(op.type, {OpType::Cast, OpType::Concat, OpType::DepthToSpace, OpType::ElementWiseAbs,
                            OpType::ElementWiseAdd, OpType::ElementWiseNeg, OpType::ElementWiseSubtract,
                            OpType::Reshape, OpType::SpaceToDepth, OpType::Tile, OpType::Transpose}))
      return Passage::shows;
    if (has_trait(op.type, kPicksFromFirst) || has_trait(op.type, kPicksFromAny) ||
        is_one_of(op.type, {OpType::Relu, OpType::Gelu, OpType::Elu}))
      return Passage::picks;
    return keeps_large_values_large(op, index) ? Passage::shows : Passage::hides;
  }

  // Two marks are equal, and so their difference is zero. In the large sums of a residual stream, not all of them meet
  // one.
  bool may_cancel_marks(const Op& op, size_t index) const {
    if (!is_one_of(op.type, {OpType::ElementWiseAdd, OpType::ElementWiseSubtract}) || constant_at(op, 1 - index))
      return false;
    const Bound &own = bounds_[op.inputs[index]], &other = bounds_[op.inputs[1 - index]];
    if (other.fits_half()) return false;
    if (op.type == OpType::ElementWiseSubtract) return true;
    return std::min(own.low, other.low) < -kLargestHalf &&
           element_count(program_.tensors[op.inputs[index]].shape) < kFewestCostlyElements;
  }

  // Gates, averages and small factors take the mark away, but leave a value far beyond those of the runs that were
  // checked, which brings on another check. A sentinel at each of them would cost a network a fifth of its speed.
  bool keeps_large_values_large(const Op& op, size_t index) const {
    if (op.type == OpType::ElementWiseMultiply && constant_at(op, 1 - index)) {
      const WeightSizes factors = sizes_of(*constant_at(op, 1 - index));
      if (factors.low >= 1 || factors.high <= -1) return true;
    }
    if (element_count(program_.tensors[op.inputs[index]].shape) < kFewestCostlyElements) return false;
    if (op.type == OpType::ElementWiseMultiply || (op.type == OpType::ElementWiseDivide && index == 0))
      return constant_at(op, 1 - index) || bounds_[op.inputs[1 - index]].largest() <= 8;
    return has_trait(op.type, kAverages) || is_one_of(op.type, {OpType::HardSwish, OpType::Prelu});
  }

  void judge(const Op& op, TensorId id) {
    bool shows = is_seen_[id], is_accounted_for = true, saturates = !is_seen_[id];
    for (const auto& [reader, index] : readers_[id]) {
      const Passage way = passage(*reader, index, op);
      const bool is_seen_later = std::ranges::all_of(reader->outputs, [&](TensorId y) -> bool { return is_seen_[y]; });
      // A product would spread the mark, and lose its sign.
      const bool saturates_later = (way == Passage::shows || way == Passage::picks) &&
                                   !has_trait(reader->type, kHasWeights) && is_harmless_[reader->outputs[0]];
      shows = shows || (way == Passage::shows && is_seen_later);
      is_accounted_for = is_accounted_for && way == Passage::picks && is_seen_later;
      saturates = saturates && (way == Passage::saturates || saturates_later);
    }
    is_seen_[id] = shows || is_accounted_for;
    is_harmless_[id] = saturates;

    const Bound& bound = bounds_[id];
    const bool is_one_sided = tolerates_masks_[id];
    if (bound.holds_mask || (is_one_sided ? bound.high <= kLargestHalf : bound.fits_half()) || !can_overflow_first(op))
      return;
    may_overflow_ = true;
    if (is_seen_[id] || saturates) return;
    is_seen_[id] = true;
    found_.push_back({after_activation(id),
                      is_one_sided && !is_product(op) ? Sentinel::Kind::positive_overflow : Sentinel::Kind::overflow,
                      op.origin});
  }

  // Perhaps with a bias. It holds no mask then, so the cheaper kind of sentinel serves.
  bool is_product(const Op& op) const {
    constexpr double kLargestBias = 100;
    if (op.type != OpType::ElementWiseAdd) return has_trait(op.type, kHasWeights);
    const auto source = std::ranges::find(program_.ops, std::vector{op.inputs[0]}, &Op::outputs);
    return constant_at(op, 1) && size_of_factor(op, 1) <= kLargestBias && source != program_.ops.end() &&
           has_trait(source->type, kHasWeights);
  }

  // A second reader would keep the compiler from fusing these with the op before them.
  TensorId after_activation(TensorId id) const {
    while (readers_[id].size() == 1 && is_one_of(readers_[id][0].op->type, {OpType::Relu, OpType::PoolMax2d}))
      id = readers_[id][0].op->outputs[0];
    return id;
  }

  // Lowerings use these ops too, on numbers whose results they then discard.
  bool stands_for(const Op& op, std::initializer_list<std::string_view> op_types) const {
    return context_.op_type_of && std::ranges::any_of(op.origin.nodes, [&](NodeId node) {
             return std::ranges::count(op_types, context_.op_type_of(node)) > 0;
           });
  }

  void watch_domain(const Op& op) {
    using enum Sentinel::Kind;
    const auto watch = [&](size_t index, Sentinel::Kind kind) {
      const Bound& bound = bounds_[op.inputs[index]];
      const double least = kind == divisor ? std::max(bound.low, -bound.high) : bound.low;
      if (is_float(program_.tensors[op.inputs[index]].type) && !constant_at(op, index) && !(-least < limit_of(kind)))
        found_.push_back({op.inputs[index], kind, op.origin});
    };
    if (op.type == OpType::ElementWiseLog && stands_for(op, {"Log", "ReduceLogSum"})) watch(0, logarithm);
    if (op.type == OpType::ElementWiseRsqrt && stands_for(op, {"Pow"})) watch(0, logarithm);
    if (op.type == OpType::ElementWiseSquareRoot && stands_for(op, {"Sqrt", "Pow"})) watch(0, root);
    if (op.type == OpType::ElementWiseDivide && stands_for(op, {"Div", "Reciprocal"})) watch(1, divisor);
  }

  const Program& program_;
  const std::vector<Bound>& bounds_;
  const PassContext& context_;
  const std::vector<bool> tolerates_masks_;
  std::vector<std::vector<Reader>> readers_;
  // By tensor: a mark in it reaches the host, or the tensor's own overflow does no harm.
  std::vector<bool> is_seen_, is_harmless_;
  std::vector<Exposure> found_;
  bool may_overflow_ = false;
};

}  // namespace

std::vector<Exposure> exposures(Program& program, const std::vector<Bound>& bounds, const PassContext& context) {
  ExposureFinder finder(program, bounds, context);
  std::vector<Exposure> found = finder.find();
  program.may_overflow = finder.may_overflow();
  return found;
}

}  // namespace hexglass
