// before: Equal(x, -infinity)       Less(x, -1e9)
// after:  LessEqual(x, -65504)      LessEqual(x, -65504)
//
// A float32 beyond FP16's range, such as a mask, is the end of that range by the time it is compared.
#include <cmath>

#include "passes/transforms.h"
#include "program/arithmetic.h"

namespace hexglass {
namespace {

// Whether `x type limit` holds just for an x beyond FP16's range on the side of `limit`, or just for all others.
// Nothing if it is the same for every x.
std::optional<bool> singles_out_extremes(OpType type, double limit) {
  if (type == OpType::ElementWiseEqual) return true;
  if (type == OpType::ElementWiseNotEqual) return false;
  const bool asks_less = is_one_of(type, {OpType::ElementWiseLess, OpType::ElementWiseLessEqual});
  const bool is_strict = is_one_of(type, {OpType::ElementWiseLess, OpType::ElementWiseGreater});
  const bool looks_outwards = asks_less == (limit < 0);
  // Nothing lies beyond an infinity.
  if (std::isinf(limit) && looks_outwards == is_strict) return std::nullopt;
  return looks_outwards;
}

OpType mirrored_comparison(OpType type) {
  switch (type) {
    case OpType::ElementWiseLess: return OpType::ElementWiseGreater;
    case OpType::ElementWiseGreater: return OpType::ElementWiseLess;
    case OpType::ElementWiseLessEqual: return OpType::ElementWiseGreaterEqual;
    case OpType::ElementWiseGreaterEqual: return OpType::ElementWiseLessEqual;
    default: return type;
  }
}

}  // namespace

void compare_with_infinity(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (!has_trait(op.type, kCompares)) return {};
    for (const size_t index : {0, 1}) {
      const Value x = builder.value(op.inputs[index]);
      const std::optional<Constant> other = builder.value(op.inputs[1 - index]).constant();
      const double limit = other ? other->scalar().value_or(0) : 0;
      if (x.type() != ElementType::float32 || !other || !(std::abs(limit) > kLargestHalf)) continue;
      const std::optional<bool> extremes =
          singles_out_extremes(index == 0 ? op.type : mirrored_comparison(op.type), limit);
      if (!extremes) return {};
      const Value end = builder.constant(Constant::filled(other->tensor(), std::copysign(kLargestHalf, limit)));
      const Value is_extreme =
          predicate(limit < 0 ? OpType::ElementWiseLessEqual : OpType::ElementWiseGreaterEqual, {x, end});
      return {*extremes ? is_extreme : predicate(OpType::ElementWiseNot, {is_extreme})};
    }
    return {};
  });
}

}  // namespace hexglass
