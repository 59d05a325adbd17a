// before: Gather(integers[7, 4], 64 indices)
// after:  Transpose -> Gather on the last axis -> Transpose
//
// HTP mixes up rows of 2, 4 or 8 integers, quantised or not, once it has a whole vector of indices.
#include "program/movement.h"
#include "rewrite/rewrite.h"

namespace hexglass {

void gather_short_rows(Program& program, const Accepts& accepts) {
  constexpr int64_t kVectorLength = 32;
  apply_rule(program, accepts, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != "Gather") return {};
    const Value table = builder.value(op.inputs[0]), indices = builder.value(op.inputs[1]);
    const Shape rows = around_axis(table.shape(), std::get<int32_t>(op.params.at("axis")));
    const bool is_short = rows[2] == 2 || rows[2] == 4 || rows[2] == 8;
    if (is_float(table.type()) || !is_short || indices.size() < kVectorLength) return {};
    const Value columns = gather(move_axis(reshape(table, rows), 1, 2), 2, reshape(indices, {indices.size()}));
    return {reshape(move_axis(columns, 2, 1), builder.value(op.outputs[0]).shape())};
  });
}

}  // namespace hexglass
