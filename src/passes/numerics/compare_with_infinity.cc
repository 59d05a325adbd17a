// before: Equal(x, -infinity)
// after:  LessEqual(x, -65504)
//
// An infinity in float32, such as that of a mask, is the end of FP16's range by the time it is compared.
#include <cmath>

#include "passes/transforms.h"
#include "program/arithmetic.h"

namespace hexglass {

void compare_with_infinity(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != OpType::ElementWiseEqual) return {};
    for (const size_t index : {0, 1}) {
      const Value x = builder.value(op.inputs[index]);
      const std::optional<Constant> other = builder.value(op.inputs[1 - index]).constant();
      if (x.type() != ElementType::float32 || !other || !std::isinf(other->scalar().value_or(0))) continue;
      const double end = std::copysign(kLargestHalf, other->numbers()[0]);
      const Value bound = builder.constant(Constant::filled(other->tensor(), end));
      return {predicate(end < 0 ? OpType::ElementWiseLessEqual : OpType::ElementWiseGreaterEqual, {x, bound})};
    }
    return {};
  });
}

}  // namespace hexglass
