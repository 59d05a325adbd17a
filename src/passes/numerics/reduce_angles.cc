// before: Cast(positions) -> Multiply(frequencies) -> Concat -> Sin
// after:  the same product less whole turns, in integers -> Concat -> less whole turns -> Sin
//
// The error of HTP's Sin and Cos grows with the angle, to 0.07 at 100. And a product in the thousands, as in a position
// embedding, has lost its fraction in FP16 before they see it.
#include <algorithm>
#include <numbers>
#include <set>

#include "passes/transforms.h"
#include "program/angles.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

struct Product {
  Value positions;
  Value frequencies;
};

// `x` as a run-time value times a constant, if it is one. A matrix product of depth 1 counts.
std::optional<Product> as_product(Value x) {
  const Op* op = x.builder().producer(x.id());
  if (op == nullptr || op->inputs.size() != 2 || x.type() != ElementType::float32) return std::nullopt;
  const std::vector<Value> operands = x.builder().inputs_of(*op);
  const Value a = operands[0], b = operands[1];
  if (a.constant().has_value() == b.constant().has_value()) return std::nullopt;
  if (op->type == OpType::ElementWiseDivide && b.constant()) {
    return Product{a, tabulated(b, b.type(), [](double divisor) { return 1 / divisor; })};
  }
  if (op->type == OpType::FullyConnected && b.constant() && b.dim(1) == 1) return Product{a, reshape(b, {b.size()})};
  const auto is_off = [&](const std::string& flag) { return !std::get<bool>(op->params.at(flag)); };
  const bool is_outer =
      op->type == OpType::MatMul && is_off("transpose_in0") && is_off("transpose_in1") && a.dim(-1) == 1;
  if (!is_outer && op->type != OpType::ElementWiseMultiply) return std::nullopt;
  return a.constant() ? Product{b, a} : Product{a, b};
}

// The product of two constants that broadcast.
std::optional<Value> joined(Value a, Value b) {
  if (a.size() < b.size()) std::swap(a, b);
  const Shape shape = broadcast(a.shape(), b.shape());
  if (element_count(shape) != a.size() || (b.size() != 1 && b.size() != a.size())) return std::nullopt;
  const std::vector<double> factors = b.constant().value().numbers();
  size_t index = 0;
  return reshape(tabulated(a, a.type(), [&](double number) { return number * factors[index++ % factors.size()]; }),
                 shape);
}

// Goes back to where the positions still have all their digits: through other constant factors, and to their integers.
Product at_source(Product product) {
  const Value x = product.positions;
  Value origin = x;
  while (const Op* op = origin.made_by(OpType::Reshape)) origin = x.builder().value(op->inputs[0]);
  if (const Op* op = origin.made_by(OpType::Cast);
      op != nullptr && x.builder().value(op->inputs[0]).type() == ElementType::int32) {
    return {reshape(x.builder().value(op->inputs[0]), x.shape()), product.frequencies};
  }
  const std::optional<Product> inner = as_product(origin);
  if (!inner || (origin.id() != x.id() && inner->frequencies.size() > 1)) return product;
  const bool is_reshaped = origin.id() != x.id();
  const std::optional<Value> both =
      joined(product.frequencies, is_reshaped ? reshape(inner->frequencies, {}) : inner->frequencies);
  return both ? at_source({is_reshaped ? reshape(inner->positions, x.shape()) : inner->positions, *both}) : product;
}

// `x` less whole turns, where that can be had more exactly than `x`; else `x` itself.
Value exact_angle(Value x) {
  static const std::set kKeepTurns = {
      OpType::Concat,  OpType::ElementWiseAdd, OpType::ElementWiseNeg, OpType::ElementWiseSubtract,
      OpType::Reshape, OpType::StridedSlice,   OpType::Tile,           OpType::Transpose};
  Builder& builder = x.builder();
  if (builder.producer(x.id()) == nullptr) return x;
  if (const std::optional<Product> product = as_product(x)) {
    const Product source = at_source(*product);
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
