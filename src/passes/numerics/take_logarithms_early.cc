// before: Softmax -> Transpose -> Log          Exp -> Add(1) -> Log
// after:  log-softmax -> Transpose             softplus
//
// Powers of e leave FP16's range from 11 upwards and from -10 downwards, long before their logarithms do. So the
// logarithm of anything that is made of such powers and of positive constants is computed from the exponents. The
// powers themselves remain only for their other readers.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "passes/transforms.h"
#include "program/arithmetic.h"
#include "program/logarithms.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// Stands for the logarithm of zero. Two of these still fit FP16.
constexpr double kLowestExponent = -30000;

bool is_number(Value x, double number) { return x.constant() && x.constant()->scalar() == number; }

// A mask of float-min becomes a number that can be subtracted. From v81 on it arrives as NaN, which a Clip would keep.
Value without_masks(Value exponent) {
  return select(exponent > kLowestExponent, exponent, scalar(exponent, kLowestExponent));
}

// The a and b of a / (b * f) * f, which is how the guard large_divisor divides.
std::optional<std::pair<Value, Value>> as_guarded_quotient(Value x) {
  Builder& builder = x.builder();
  const Op* outer = x.made_by(OpType::ElementWiseMultiply);
  const Op* quotient = outer != nullptr ? builder.value(outer->inputs[0]).made_by(OpType::ElementWiseDivide) : nullptr;
  if (quotient == nullptr) return std::nullopt;
  const Value divisor = builder.value(quotient->inputs[1]), factor = builder.value(outer->inputs[1]);
  const Op* inner = before_reshapes(divisor).made_by(OpType::ElementWiseMultiply);
  if (inner == nullptr) return std::nullopt;
  const Value b = builder.value(inner->inputs[0]), f = builder.value(inner->inputs[1]);
  if (before_reshapes(f).id() != before_reshapes(factor).id() || f.shape() != b.shape() ||
      factor.shape() != divisor.shape())
    return std::nullopt;
  return std::pair(builder.value(quotient->inputs[0]), reshape(b, divisor.shape()));
}

// Its functions refuse a value that is made of anything else.
class Logarithms {
 public:
  Value of(Value x, int depth = 0) {
    constexpr int kLongestChain = 32;
    require(is_float(x.type()) && depth < kLongestChain, "it is no sum of powers");
    if (const auto known = known_.find(x.id()); known != known_.end()) return known->second;
    return known_.emplace(x.id(), x.constant() ? of_constant(x) : of_result(x, depth + 1)).first->second;
  }

  bool has_met_a_power() const { return has_met_a_power_; }

 private:
  static Value of_constant(Value x) {
    const auto is_size = [](double number) { return number >= 0 && std::isfinite(number); };
    require(std::ranges::all_of(x.constant().value().numbers(), is_size), "a constant has no logarithm");
    return tabulated(x, x.type(), [](double number) { return number > 0 ? std::log(number) : kLowestExponent; });
  }

  static std::optional<Value> of_power(const Op& op, const std::vector<Value>& inputs) {
    Builder& builder = inputs[0].builder();
    if (op.type == OpType::ElementWiseExp) {
      // exp() has put the bounds there.
      const Op* bounds = inputs[0].made_by(OpType::ReluMinMax);
      return without_masks(bounds != nullptr ? builder.value(bounds->inputs[0]) : inputs[0]);
    }
    if (op.type == OpType::Softmax)
      return log_softmax(without_masks(inputs[0] * std::get<float>(op.params.at("beta"))));
    if (op.type == OpType::Sigmoid) return softplus(inputs[0] * -1) * -1;
    if (op.type != OpType::ElementWiseSubtract || !is_number(inputs[0], 1) || inputs[0].rank() > inputs[1].rank())
      return std::nullopt;
    const Op* sigmoid = inputs[1].made_by(OpType::Sigmoid);
    return sigmoid != nullptr ? std::optional(softplus(builder.value(sigmoid->inputs[0])) * -1) : std::nullopt;
  }

  Value of_result(Value x, int depth) {
    // The logarithm passes through these: those that move the elements of their first input, and those that choose.
    static const std::set kMovingFirst = {OpType::Cast,         OpType::Gather,    OpType::GatherElements,
                                          OpType::ReduceMax,    OpType::ReduceMin, OpType::Reshape,
                                          OpType::StridedSlice, OpType::Tile,      OpType::Transpose};
    static const std::set kChoosing = {OpType::Concat, OpType::ElementWiseMaximum, OpType::ElementWiseMinimum};
    Builder& builder = x.builder();
    require(builder.producer(x.id()) != nullptr, "it is an input");
    const Op op = *builder.producer(x.id());
    std::vector<Value> inputs = builder.inputs_of(op);
    const auto operand = [&](size_t index) { return of(inputs[index], depth); };

    if (const std::optional<Value> exponent = of_power(op, inputs)) {
      has_met_a_power_ = true;
      return *exponent;
    }
    if (const std::optional<std::pair<Value, Value>> terms = as_guarded_quotient(x))
      return of(terms->first, depth) - of(terms->second, depth);
    if (op.type == OpType::ElementWiseAdd || op.type == OpType::ElementWiseMultiply ||
        op.type == OpType::ElementWiseDivide) {
      const Value a = operand(0), b = operand(1);
      return op.type == OpType::ElementWiseAdd        ? log_add_exp(a, b)
             : op.type == OpType::ElementWiseMultiply ? a + b
                                                      : a - b;
    }
    if (op.type == OpType::ElementWiseSelect) {
      const Value if_true = operand(1);
      return select(inputs[0], if_true, operand(2));
    }
    if (op.type == OpType::ElementWiseSquareRoot) return operand(0) * 0.5;
    if (op.type == OpType::ReduceSum || op.type == OpType::ReduceMean) {
      const auto count = static_cast<double>(inputs[0].size()) / static_cast<double>(x.size());
      return log_sum_exp(operand(0), op.integers("axes")) + (op.type == OpType::ReduceMean ? -std::log(count) : 0);
    }
    if (op.type == OpType::ReluMinMax) {
      const double low = std::get<float>(op.params.at("min_value")), high = std::get<float>(op.params.at("max_value"));
      require(high > 0, "it is never positive");
      // A bound at the end of FP16's range stands for none.
      return clip(operand(0), low > 0 ? std::log(low) : -kLargestHalf,
                  high < kLargestHalf ? std::log(high) : kLargestHalf);
    }
    require(kMovingFirst.contains(op.type) || kChoosing.contains(op.type), "it is no sum of powers");
    for (size_t index = 0; index < (kChoosing.contains(op.type) ? inputs.size() : 1); ++index)
      inputs[index] = operand(index);
    return builder.emit(op.type, inputs, x.tensor(), op.params);
  }

  std::map<TensorId, Value> known_;
  bool has_met_a_power_ = false;
};

}  // namespace

void take_logarithms_early(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != OpType::ElementWiseLog) return {};
    // log() has put the bound there.
    const Op* bound = builder.value(op.inputs[0]).made_by(OpType::ElementWiseMaximum);
    if (bound == nullptr || !is_number(builder.value(bound->inputs[1]), kSmallestHalf)) return {};
    Logarithms logarithms;
    const Value result = logarithms.of(builder.value(bound->inputs[0]));
    return logarithms.has_met_a_power() ? std::vector{result} : std::vector<Value>{};
  });
}

}  // namespace hexglass
