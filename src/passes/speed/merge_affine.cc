// before: Multiply(a) -> Add(b) -> Multiply(c) -> Add(d), with constants for each channel
// after:  Multiply(a * c) -> Add(b * c + d)
#include <algorithm>
#include <cmath>

#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> merge_affine(Rewriter& rewriter, const Op& op) {
  const Value y = rewriter.output(op);
  if (op.type != OpType::ElementWiseAdd || !is_float(y.type())) return {};
  std::vector<Op> chain = {op};
  for (const OpType op_type : {OpType::ElementWiseMultiply, OpType::ElementWiseAdd, OpType::ElementWiseMultiply}) {
    const std::optional<Op> earlier = rewriter.sole_source(rewriter.input(chain.back(), 0), op_type);
    if (!earlier) return {};
    chain.push_back(*earlier);
  }
  const Value like = rewriter.input(op, 1);
  const auto has_like_constant = [&](const Op& step) {
    return rewriter.input(step, 1).constant() && rewriter.input(step, 1).shape() == like.shape();
  };
  if (!std::ranges::all_of(chain, has_like_constant)) return {};

  const auto numbers = [&](size_t step) { return rewriter.input(chain[step], 1).constant().value().numbers(); };
  std::vector<double> a = numbers(3), b = numbers(2);
  const std::vector<double> c = numbers(1), d = numbers(0);
  for (size_t i = 0; i < a.size(); ++i) {
    // Two small factors may be a way to apply one that FP16 does not hold.
    constexpr double kSmallestNormalHalf = 0x1p-14, kLargestTerm = kLargestHalf / 4;
    const bool underflows =
        std::abs(a[i] * c[i]) < kSmallestNormalHalf && std::min(std::abs(a[i]), std::abs(c[i])) >= kSmallestNormalHalf;
    a[i] *= c[i];
    b[i] = b[i] * c[i] + d[i];
    if (underflows || !(std::abs(a[i]) < kLargestTerm && std::abs(b[i]) < kLargestTerm)) return {};
  }
  for (const Op& step : chain) rewriter.absorb(step);
  Builder& builder = rewriter;
  return rewriter.input(chain[3], 0) * builder.constant(Constant::of(like.tensor(), a)) +
         builder.constant(Constant::of(like.tensor(), b));
}

}  // namespace hexglass
