// before: Cast(positions) -> Multiply(frequencies) -> Concat -> Sin
// after:  the same product less whole turns, in integers -> Concat -> less whole turns -> Sin
//
// The error of HTP's Sin and Cos grows with the angle, to 0.07 at 100. And a product in the thousands, as in a position
// embedding, has lost its fraction in FP16 before they see it.
#include <algorithm>
#include <numbers>
#include <set>

#include "passes/numerics/angle_products.h"
#include "passes/transforms.h"
#include "program/angles.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// `x` less whole turns, where that can be had more exactly than `x`; else `x` itself.
Value exact_angle(Value x) {
  static const std::set kKeepTurns = {
      OpType::Concat,  OpType::ElementWiseAdd, OpType::ElementWiseNeg, OpType::ElementWiseSubtract,
      OpType::Reshape, OpType::StridedSlice,   OpType::Tile,           OpType::Transpose};
  Builder& builder = x.builder();
  if (builder.producer(x.id()) == nullptr) return x;
  if (const std::optional<AngleProduct> product = as_product(x)) {
    const AngleProduct source = at_source(*product);
    // An activation that is merely scaled was rounded already, and is too large for this to be cheap.
    const bool is_exact = !is_float(source.positions.type()) || builder.producer(source.positions.id()) == nullptr;
    return is_exact || source.positions.size() < x.size() ? angle_of_product(source.positions, source.frequencies) : x;
  }
  const Op op = *builder.producer(x.id());
  std::vector<Value> operands = builder.inputs_of(op);
  // A sum of two run-time values is likely a residual stream, and following it would visit the whole model.
  const bool is_sum =
      operands.size() == 2 && op.type != OpType::Concat && !operands[0].constant() && !operands[1].constant();
  if (!kKeepTurns.contains(op.type) || is_sum) return x;
  for (Value& operand : operands) operand = exact_angle(operand);
  return std::ranges::equal(operands, op.inputs, {}, &Value::id)
             ? x
             : builder.emit(op.type, operands, x.tensor(), op.params);
}

}  // namespace

void reduce_angles(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const bool is_sine = op.type == OpType::ElementWiseSin;
    if ((!is_sine && op.type != OpType::ElementWiseCos) || !is_float(builder.value(op.inputs[0]).type())) return {};
    const Value angle = principal_angle(exact_angle(builder.value(op.inputs[0])));
    // Mirrored at a quarter turn, since Sin is least exact near a half.
    constexpr double kQuarterTurn = std::numbers::pi / 2;
    return {elementwise(op.type, {is_sine ? clip(angle, -kQuarterTurn, kQuarterTurn) * 2 - angle : angle})};
  });
}

}  // namespace hexglass
