// before: Concat(zeros, x) -> PoolAvg2d
// after:  Concat(zeros, x) -> Multiply by 1 -> PoolAvg2d
//
// The compiler folds a constant border into the padding of the window op that follows, even where that op is wrong with
// such padding. An op between them stops it.
#include <algorithm>

#include "rewrite/rewrite.h"

namespace hexglass {
namespace {

bool has_constant_border(Value x) {
  Builder& builder = x.builder();
  const Op* op = builder.producer(x.id());
  if (op == nullptr) return false;
  if (op->type == "Reshape" || op->type == "Transpose") return has_constant_border(builder.value(op->inputs[0]));
  const auto is_constant = [&](TensorId piece) { return builder.value(piece).constant().has_value(); };
  return op->type == "Pad" || (op->type == "Concat" && std::ranges::any_of(op->inputs, is_constant));
}

}  // namespace

void shield_windows(Program& program, const Accepts& accepts) {
  apply_rule(program, accepts, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (!op.params.contains("stride") || !has_constant_border(builder.value(op.inputs[0]))) return {};
    std::vector<Value> inputs;
    for (const TensorId id : op.inputs) inputs.push_back(builder.value(id));
    const Value image = inputs[0];
    const Value one = builder.constant(Constant::filled({image.type(), {}}, 1),
                                       image.encoding() ? std::optional(Encoding::of(1, 0)) : std::nullopt);
    inputs[0] = builder.emit("ElementWiseMultiply", {image, one}, image.tensor());
    return {builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), op.params)};
  });
}

}  // namespace hexglass
