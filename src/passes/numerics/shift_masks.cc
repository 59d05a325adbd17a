// before: Softmax(scores + mask * -10000)
// after:  Softmax(scores + (mask * -10000 less the largest in its row))
//
// A Softmax ignores a shift. In a row that is all masked, float32 keeps the scores beside -10,000 and FP16 does not.
#include <algorithm>

#include "passes/transforms.h"
#include "program/arithmetic.h"

namespace hexglass {
namespace {

// Beside a larger number float32 loses the scores too, and a mask then means the same in both.
bool drowns_only_in_halves(Value x) {
  const double number = x.constant() ? x.constant()->scalar().value_or(0) : 0;
  return number <= -100 && number >= -kLargestHalf;
}

bool is_moderate_mask(Value x) {
  const Op* op = x.builder().producer(x.id());
  while (op != nullptr && (has_trait(op->type, kRearranges) || op->type == OpType::Cast))
    op = x.builder().producer(op->inputs[0]);
  return op != nullptr && is_one_of(op->type, {OpType::ElementWiseMultiply, OpType::ElementWiseSelect}) &&
         std::ranges::any_of(x.builder().inputs_of(*op), drowns_only_in_halves);
}

}  // namespace

void shift_masks(Program& program, PassContext& context) {
  apply_rule(program, context, [](Rewriter& rewriter, const Op& op) -> std::optional<Value> {
    if (op.type != OpType::Softmax || !is_float(rewriter.input(op, 0).type())) return {};
    const std::optional<Op> sum = rewriter.sole_source(rewriter.input(op, 0), OpType::ElementWiseAdd);
    if (!sum) return {};
    std::vector<Value> terms = rewriter.inputs_of(*sum);
    const auto mask = std::ranges::find_if(terms, is_moderate_mask);
    if (mask == terms.end() || mask->rank() == 0) return {};
    *mask = *mask - reduce(OpType::ReduceMax, *mask, {mask->rank() - 1});
    return rewriter.emit(op.type, {rewriter.again(*sum, terms)}, rewriter.output(op).tensor(), op.params);
  });
}

}  // namespace hexglass
