// before: Multiply(x, 1e6)
// after:  Multiply(Multiply(x, 1024), 976.56)
//
// FP16 holds neither a factor beyond 65,504 nor the digits of one below 6e-5, though it may well hold the product.
#include <algorithm>
#include <cmath>

#include "passes/range/masks.h"
#include "passes/transforms.h"
#include "program/arithmetic.h"

namespace hexglass {

void split_factors(Program& program, PassContext& context) {
  constexpr double kSmallestNormal = 0x1p-14, kStep = 1024;
  // No number of FP16's survives a factor beyond these, and a mask needs its own to saturate.
  constexpr double kLargestUseful = 0x1p40;
  const std::vector<bool> is_masking = tolerates_masks(program);
  apply_rule(program, context, [&](Builder& builder, const Op& op) -> std::vector<Value> {
    const bool divides = op.type == OpType::ElementWiseDivide;
    if (!divides && op.type != OpType::ElementWiseMultiply) return {};
    Value x = builder.value(op.inputs[0]), constant = builder.value(op.inputs[1]);
    if (x.constant() && !divides) std::swap(x, constant);
    const std::optional<double> number = constant.constant() ? constant.constant()->scalar() : std::nullopt;
    if (!number || x.constant() || x.type() != ElementType::float32) return {};
    double factor = divides ? 1 / *number : *number;
    const double size = std::abs(factor);
    if (!(size > 1 / kLargestUseful && size < kLargestUseful) || (size >= kSmallestNormal && size <= kLargestHalf) ||
        (factor < -1 && is_masking[op.outputs[0]]))
      return {};
    const double step = size > 1 ? kStep : 1 / kStep;
    for (; std::abs(factor) > kLargestHalf || std::abs(factor) < kSmallestNormal; factor /= step) {
      // The compiler would join two factors again.
      x = clip(x * step, -kLargestHalf, kLargestHalf);
    }
    return {x * builder.constant(Constant::filled(constant.tensor(), factor))};
  });
}

}  // namespace hexglass
