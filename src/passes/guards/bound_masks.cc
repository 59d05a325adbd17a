// before: Add(scores, Add(mask, mask)) -> Softmax
// after:  Add(scores, bounded(Add(bounded(mask), bounded(mask)))) -> Softmax
//
// From v81 on, a sum beyond FP16's range is NaN, which a Softmax takes for its largest input. A mask of float-min gets
// there as soon as a negative score or another mask is added.
#include <algorithm>
#include <cmath>
#include <set>

#include "passes/guards/rules.h"
#include "program/arithmetic.h"

namespace hexglass {
namespace {

// Two of these, or one and a score, still fit.
constexpr double kLargestTerm = 30000;
constexpr int kLongestChain = 8;

bool is_product(Value x) {
  static const std::set kScaling = {OpType::Cast, OpType::ElementWiseDivide, OpType::ElementWiseMultiply,
                                    OpType::Reshape, OpType::Transpose};
  const Op* op = x.builder().producer(x.id());
  while (op != nullptr && kScaling.contains(op->type)) op = x.builder().producer(op->inputs[0]);
  return op != nullptr && (op->type == OpType::MatMul || op->type == OpType::FullyConnected);
}

Value with_bounded_terms(Value x, int depth);

Value bounded(Value term, int depth) {
  if (is_product(term)) return term;
  if (term.constant())
    return tabulated(term, term.type(), [](double number) { return std::max(number, -kLargestTerm); });
  // No Clip, which would pass on the NaN that an input of float-min has become.
  const Value inner = with_bounded_terms(term, depth);
  return select(inner > -kLargestTerm, inner, scalar(inner, -kLargestTerm));
}

Value with_bounded_terms(Value x, int depth) {
  Builder& builder = x.builder();
  if (builder.producer(x.id()) == nullptr || depth == kLongestChain) return x;
  const Op op = *builder.producer(x.id());
  const bool only_moves = has_trait(op.type, kRearranges) || op.type == OpType::Concat;
  if (op.type != OpType::ElementWiseAdd && !only_moves) return x;
  std::vector<Value> operands = builder.inputs_of(op);
  // A bias on a product is no mask.
  const auto is_bias = [](Value term) {
    const auto is_small = [](double number) { return std::abs(number) < kLargestTerm; };
    return is_product(term) || (term.constant() && std::ranges::all_of(term.constant().value().numbers(), is_small));
  };
  if (std::ranges::all_of(operands, is_bias)) return x;
  for (Value& term : operands) term = only_moves ? with_bounded_terms(term, depth + 1) : bounded(term, depth + 1);
  return std::ranges::equal(operands, op.inputs, {}, &Value::id)
             ? x
             : builder.emit(op.type, operands, x.tensor(), op.params);
}

}  // namespace

void bound_masks(Program& program, PassContext& context) {
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const ElementType type = builder.value(op.inputs[0]).type();
    if (op.type != OpType::Softmax || !is_float(type) || type == ElementType::bfloat16) return {};
    const Value x = with_bounded_terms(builder.value(op.inputs[0]), 0);
    if (x.id() == op.inputs[0] || !builder.guard("mask_overflow")) return {};
    return {builder.emit(op.type, {x}, x.tensor(), op.params)};
  });
}

}  // namespace hexglass
