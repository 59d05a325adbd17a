#include "passes/numerics/angle_products.h"

#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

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

}  // namespace

std::optional<AngleProduct> as_product(Value x) {
  const Op* op = x.builder().producer(x.id());
  if (op == nullptr || op->inputs.size() != 2 || x.type() != ElementType::float32) return std::nullopt;
  const std::vector<Value> operands = x.builder().inputs_of(*op);
  const Value a = operands[0], b = operands[1];
  if (a.constant().has_value() == b.constant().has_value()) return std::nullopt;
  if (op->type == OpType::ElementWiseDivide && b.constant()) {
    return AngleProduct{a, tabulated(b, b.type(), [](double divisor) { return 1 / divisor; })};
  }
  if (op->type == OpType::FullyConnected && b.constant() && b.dim(1) == 1)
    return AngleProduct{a, reshape(b, {b.size()})};
  const auto is_off = [&](const std::string& flag) { return !std::get<bool>(op->params.at(flag)); };
  const bool is_outer =
      op->type == OpType::MatMul && is_off("transpose_in0") && is_off("transpose_in1") && a.dim(-1) == 1;
  if (!is_outer && op->type != OpType::ElementWiseMultiply) return std::nullopt;
  return a.constant() ? AngleProduct{b, a} : AngleProduct{a, b};
}

AngleProduct at_source(AngleProduct product) {
  const Value x = product.positions;
  Value origin = x;
  while (const Op* op = origin.made_by(OpType::Reshape)) origin = x.builder().value(op->inputs[0]);
  if (const Op* op = origin.made_by(OpType::Cast);
      op != nullptr && x.builder().value(op->inputs[0]).type() == ElementType::int32) {
    return {reshape(x.builder().value(op->inputs[0]), x.shape()), product.frequencies};
  }
  const std::optional<AngleProduct> inner = as_product(origin);
  if (!inner || (origin.id() != x.id() && inner->frequencies.size() > 1)) return product;
  const bool is_reshaped = origin.id() != x.id();
  const std::optional<Value> both =
      joined(product.frequencies, is_reshaped ? reshape(inner->frequencies, {}) : inner->frequencies);
  return both ? at_source({is_reshaped ? reshape(inner->positions, x.shape()) : inner->positions, *both}) : product;
}

}  // namespace hexglass
