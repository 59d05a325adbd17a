// before: [1, 32, 4, 8] -> PoolAvg2d(2 by 3)
// after:  Transpose -> [1, 4, 32, 8] -> PoolAvg2d(3 by 2) -> Transpose
//
// HTP's average over a tall, narrow image of few channels is wrong where the window moves by single steps.
#include <algorithm>

#include "guards/rules.h"
#include "program/movement.h"

namespace hexglass {

void turn_narrow_pools(Program& program, const Accepts& accepts) {
  constexpr int64_t kTileWidth = 8;
  apply_guard(program, accepts, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != "PoolAvg2d" || std::ranges::min(op.integers("stride")) > 1) return {};
    const Value y = builder.value(op.outputs[0]);
    if (y.dim(1) <= kTileWidth || y.dim(2) > kTileWidth || y.dim(3) > kVectorLength || !builder.guard("narrow_pool"))
      return {};
    const Axes turn = {0, 2, 1, 3};
    const Shape pads = op.integers("pad_amount");
    Params params = op.params;
    for (const char* name : {"filter_size", "stride"})
      params[name] = unsigned_list(permuted(op.integers(name), {1, 0}));
    params["pad_amount"] = unsigned_pairs({pads[2], pads[0]}, {pads[3], pads[1]});
    const Value turned = transpose(builder.value(op.inputs[0]), turn);
    return {transpose(builder.emit(op.type, {turned}, y.tensor().with_shape(permuted(y.shape(), turn)), params), turn)};
  });
}

}  // namespace hexglass
