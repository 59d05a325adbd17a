// before: ReduceSum(Gather(constant, constant))
// after:  sums of halves of that Gather
//
// The compiler works out such a sum itself, and rounds to FP16 after every element. ONNX Runtime folds most constants,
// but not those in the body of a function.
#include <algorithm>
#include <set>

#include "passes/guards/rules.h"
#include "program/arithmetic.h"

namespace hexglass {

void sum_constants_in_halves(Program& program, PassContext& context) {
  std::set<TensorId> known;
  const auto is_known = [&](TensorId id) { return program.tensors[id].constant || known.contains(id); };
  apply_guard(program, context, [&](Builder& builder, const Op& op) -> std::vector<Value> {
    if (!std::ranges::all_of(op.inputs, is_known)) return {};
    known.insert(op.outputs.begin(), op.outputs.end());
    Value x = builder.value(op.inputs[0]);
    if ((op.type != OpType::ReduceSum && op.type != OpType::ReduceMean) || !is_float(x.type()) ||
        !builder.guard("constant_sum"))
      return {};
    for (const int64_t axis : op.integers("axes")) {
      x = fold_axis(OpType::ElementWiseAdd,
                    op.type == OpType::ReduceSum ? x : x * (1 / static_cast<double>(x.dim(axis))), axis);
    }
    known.insert(x.id());
    return {x};
  });
}

}  // namespace hexglass
