// before: [1,1,1,C] -> Transpose -> [1,C,1,1] -> Reshape -> [1,C]
// after:  [1,1,1,C] -> Reshape -> [1,C]
#include <algorithm>

#include "passes/transforms.h"
#include "program/movement.h"

namespace hexglass {

void drop_idle_transposes(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const Value x = builder.value(op.inputs[0]);
    if (op.type == OpType::Transpose) {
      Axes order = op.integers("perm");
      std::erase_if(order, [&](int64_t axis) { return x.dim(axis) == 1; });
      if (!std::ranges::is_sorted(order)) return {};
    } else if (op.type != OpType::Reshape || x.made_by(OpType::Reshape) == nullptr) {
      return {};
    }
    return {reshape(x, builder.value(op.outputs[0]).shape())};
  });
}

}  // namespace hexglass
