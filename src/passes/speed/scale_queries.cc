// before: MatMul(queries, keys * a) -> Multiply by b
// after:  MatMul(queries * (a * b), keys)
//
// The queries are the smallest of the three, and fold_scales can then often take the factor into their weights.
#include "passes/speed/rules.h"

namespace hexglass {
namespace {

bool is_float_product(const Op& op, Value y) {
  return op.type == OpType::MatMul && op.inputs.size() == 2 && is_float(y.type());
}

// A factor above 1 could make the queries overflow, and a very small one would cost them digits.
std::optional<ScaledValue> shrinking(Rewriter& rewriter, const std::optional<Op>& op) {
  constexpr double kSmallestFactor = 1.0 / 32;
  const std::optional<ScaledValue> found = op ? as_scaling(rewriter, *op) : std::nullopt;
  return found && found->factor >= kSmallestFactor && found->factor <= 1 ? found : std::nullopt;
}

// `keys` without the factor that it has had, before or after it was moved.
std::optional<ScaledValue> unscaled(Rewriter& rewriter, Value keys) {
  const std::optional<Op> op = rewriter.sole_source(keys);
  if (!op || !has_trait(op->type, kRearranges)) {
    const std::optional<ScaledValue> found = shrinking(rewriter, op);
    if (found) rewriter.absorb(*op);
    return found;
  }
  std::optional<ScaledValue> inner = unscaled(rewriter, rewriter.input(*op, 0));
  if (inner) inner->operand = rewriter.again(*op, {inner->operand});
  return inner;
}

}  // namespace

std::optional<Value> scale_queries(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  if (is_float_product(op, y) && rewriter.input(op, 0).size() <= rewriter.input(op, 1).size()) {
    const std::optional<ScaledValue> keys = unscaled(rewriter, rewriter.input(op, 1));
    if (!keys) return {};
    Value queries = rewriter.input(op, 0);
    double factor = keys->factor;
    if (const std::optional<ScaledValue> own = unscaled(rewriter, queries)) {
      queries = own->operand;
      factor *= own->factor;
    }
    return rewriter.again(op, {queries * factor, keys->operand});
  }
  const std::optional<ScaledValue> scores = shrinking(rewriter, op);
  const std::optional<Op> product = scores ? rewriter.sole_source(scores->operand) : std::nullopt;
  if (!product || !is_float_product(*product, y) || rewriter.input(*product, 0).size() >= y.size()) return {};
  return rewriter.again(*product, {rewriter.input(*product, 0) * scores->factor, rewriter.input(*product, 1)});
}

}  // namespace hexglass
