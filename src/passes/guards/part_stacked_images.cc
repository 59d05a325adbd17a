// before: Add [1, 8, 4, C] -> Reshape [2, 4, 4, C] -> PoolAvg2d without padding
// after:  ... -> Reshape [2, 1, 16, C] -> Multiply by 1 -> Reshape [2, 4, 4, C] -> PoolAvg2d
//
// The compiler leaves the images stacked, as the sum made them. An average then reads the wrong rows, and a convolution
// crashes the compiler.
#include <algorithm>

#include "passes/guards/rules.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// The rows and columns of an average's or a convolution's window.
std::optional<Shape> window_of(Builder& builder, const Op& op) {
  if (op.type == OpType::PoolAvg2d) return op.integers("filter_size");
  if (op.type != OpType::Conv2d && op.type != OpType::DepthWiseConv2d) return {};
  const Value kernel = builder.value(op.inputs[1]);
  return Shape{kernel.dim(0), kernel.dim(1)};
}

bool is_stacked_sum(Value x, bool was_stacked = false, int reach = 8) {
  const Op* op = source_of(x);
  if (op == nullptr || reach == 0) return false;
  Builder& builder = x.builder();
  if (op->type == OpType::ElementWiseAdd && was_stacked) return true;
  if (op->type == OpType::Reshape) {
    const Value source = builder.value(op->inputs[0]);
    return source.rank() > 0 && source.dim(-1) == x.dim(-1) &&
           is_stacked_sum(source, source.rank() == 2 || padded_to_rank(source.shape(), kMaxRank)[0] == 1, reach - 1);
  }
  if (window_of(builder, *op) == Shape{1, 1})
    return is_stacked_sum(builder.value(op->inputs[0]), was_stacked, reach - 1);
  return has_trait(op->type, kElementwise) && std::ranges::any_of(builder.inputs_of(*op), [&](Value operand) {
           return operand.size() == x.size() && is_stacked_sum(operand, was_stacked, reach - 1);
         });
}

}  // namespace

void part_stacked_images(Program& program, PassContext& context) {
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const std::optional<Shape> window = window_of(builder, op);
    if (!window || window == Shape{1, 1}) return {};
    std::vector<Value> inputs = builder.inputs_of(op);
    const Value x = inputs[0], y = builder.value(op.outputs[0]);
    const Shape pads = op.integers("pad_amount");
    const bool takes_patches = op.type != OpType::PoolAvg2d && op.integers("stride") == *window;
    if (x.dim(0) == 1 || std::min(pads[0], pads[1]) > 0 || takes_patches || !is_stacked_sum(x) ||
        !builder.guard("stacked_images"))
      return {};
    inputs[0] = reshape(shielded(reshape(x, {x.dim(0), 1, x.dim(1) * x.dim(2), x.dim(3)})), x.shape());
    return {builder.emit(op.type, inputs, y.tensor(), op.params)};
  });
}

}  // namespace hexglass
