// before: Gather(integers, indices)
// after:  Gather(integers, indices + Gather(float zeros, whether the index is out of range))
//
// Only the float Gather fails on an index that is out of range; the others give some value. A chip without floats
// refuses the check, and goes without.
#include "passes/transforms.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {

void check_indices(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != OpType::Gather) return {};
    const Value table = builder.value(op.inputs[0]), indices = builder.value(op.inputs[1]);
    if (is_float(table.type()) || indices.constant()) return {};
    const auto last = static_cast<double>(table.dim(std::get<int32_t>(op.params.at("axis"))) - 1);
    const Value list = reshape(indices, {indices.size()});
    const Value zero = scalar(list, 0), beyond = scalar(list, 2);
    const Value outside = select(list < 0, beyond, select(last - list < 0, beyond, zero));
    const Value zeros = builder.constant(Constant::filled({ElementType::float32, {2, 1}}, 0));
    const Value checked = indices + reshape(cast(gather(zeros, 0, outside), ElementType::int32), indices.shape());
    return {builder.emit(op.type, {table, checked}, builder.value(op.outputs[0]).tensor(), op.params)};
  });
}

}  // namespace hexglass
