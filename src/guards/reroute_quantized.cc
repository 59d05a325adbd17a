// before: Add -> Convert            Tanh -> Multiply               Conv2d(9 × 9, pads of 4)
// after:  Add -> Multiply by 1      Tanh -> Maximum -> Multiply    Pad -> Conv2d(9 × 9)
//
// Quantised ops that HTP gets wrong beside a certain neighbour, or at a certain shape.
#include <algorithm>
#include <cmath>

#include "guards/rules.h"
#include "program/movement.h"
#include "rewrite/requantize.h"

namespace hexglass {
namespace {

// The op that computes the elements of `x`, before any op of the `passed` types.
const Op* source_before(Value x, std::initializer_list<std::string_view> passed) {
  const Op* op = x.builder().producer(x.id());
  while (op != nullptr && std::ranges::find(passed, op->type) != passed.end()) op = x.builder().producer(op->inputs[0]);
  return op;
}

// The compiler would give the sum the wider range at once, and so lose the clipping to its own.
std::vector<Value> widen_sum_by_product(Builder& builder, const Op& op) {
  if (op.type != "Convert") return {};
  const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
  const Op* source = source_before(x, {"Reshape", "Transpose"});
  if (source == nullptr || source->type != "ElementWiseAdd" || !x.encoding() || x.type() != y.type()) return {};
  const RealRange from = real_range(x.tensor()), to = real_range(y.tensor());
  const double slack = step_of(y.tensor()) / 2;
  if ((to.low > from.low - slack && to.high < from.high + slack) || !builder.guard("unclipped_sum")) return {};
  const Value one = builder.constant(Constant::filled({x.type(), {}}, 1), Encoding::of(1, 0));
  return {builder.emit("ElementWiseMultiply", {x, one}, y.tensor())};
}

// The compiler would merge the two into a kernel that is wrong for 16 rows. The bound lies below any Tanh.
std::vector<Value> part_tanh_from_product(Builder& builder, const Op& op) {
  constexpr int64_t kRows = 16;
  if (op.type != "ElementWiseMultiply") return {};
  const Value y = builder.value(op.outputs[0]);
  if (y.type() != ElementType::uint16) return {};
  std::vector<Value> factors = builder.inputs_of(op);
  for (Value& x : factors) {
    const Op* source = source_before(x, {"Convert", "Reshape", "Transpose"});
    if (source == nullptr || source->type != "ElementWiseNeuron" || source->params.contains("alpha")) continue;
    const auto has_16_rows = [](Value z) {
      return z.rank() > 1 && z.dim(-2) == kRows && z.size() == kRows * z.dim(-1);
    };
    if (!(has_16_rows(x) || has_16_rows(y) || has_16_rows(builder.value(source->outputs[0]))) ||
        !builder.guard("tanh_times_16_rows"))
      continue;
    const Value bound = builder.constant(Constant::filled({x.type(), {}}, 0), Encoding::of(0x1p-14, 32768));
    x = builder.emit("ElementWiseMaximum", {x, bound}, x.tensor());
  }
  if (std::ranges::equal(factors, op.inputs, {}, &Value::id)) return {};
  return {builder.emit(op.type, factors, y.tensor())};
}

// The compiler would merge the two into an inverse root, and so lose the clipping of the root to its range.
std::vector<Value> part_root_from_quotient(Builder& builder, const Op& op) {
  if (op.type != "ElementWiseDivide") return {};
  const Value dividend = builder.value(op.inputs[0]), divisor = builder.value(op.inputs[1]);
  const Op* root = source_before(divisor, {"Convert", "Reshape", "Transpose"});
  if (!dividend.constant() || !divisor.encoding() || root == nullptr || root->type != "ElementWiseSquareRoot")
    return {};
  const auto highest = [&](TensorId id) { return real_range(builder.value(id).tensor()).high; };
  if (std::sqrt(highest(root->inputs[0])) < 1.01 * highest(root->outputs[0]) || !builder.guard("unclipped_root"))
    return {};
  return {builder.emit(op.type, {dividend, shielded(divisor)}, builder.value(op.outputs[0]).tensor())};
}

// The kernel for this first layer pads with the integer 0, and not with the zero point.
std::vector<Value> pad_before_9_by_9(Builder& builder, const Op& op) {
  if (op.type != "Conv2d") return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Value x = inputs[0];
  const Shape& kernel = inputs[1].shape();
  if (!x.encoding() || x.encoding()->zero_point() == 0 || Shape(kernel.begin(), kernel.end() - 1) != Shape{9, 9, 3} ||
      op.integers("pad_amount") != Shape(4, 4) || !builder.guard("conv_9_by_9_border")) {
    return {};
  }
  inputs[0] = builder.emit(
      "Pad", {x}, x.tensor().with_shape({x.dim(0), x.dim(1) + 8, x.dim(2) + 8, x.dim(3)}),
      {{"scheme", 0U}, {"pad_amount", unsigned_pairs({0, 4, 4, 0}, {0, 4, 4, 0})}, {"pad_constant_value", 0.0F}});
  Params params = op.params;
  params["pad_amount"] = unsigned_pairs({0, 0}, {0, 0});
  return {builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), params)};
}

// With many indices, rows of an odd number of bytes or pairs of bytes are misplaced. A row gets one more.
std::vector<Value> gather_from_even_rows(Builder& builder, const Op& op) {
  constexpr int64_t kMostIndices = 256;
  if (op.type != "Gather") return {};
  const Value table = builder.value(op.inputs[0]), indices = builder.value(op.inputs[1]);
  const int64_t axis = std::get<int32_t>(op.params.at("axis"));
  const Shape rows = around_axis(table.shape(), axis);
  if (!table.encoding() || element_size(table.type()) != 1 || rows[0] == 1 || rows[1] % 2 == 0 || rows[2] > 2 ||
      indices.dim(-1) <= kMostIndices || !builder.guard("odd_row_gather")) {
    return {};
  }
  Shape column = table.shape();
  column[axis] = 1;
  const Value filler = builder.constant(Constant::filled({table.type(), column}, 0), table.encoding());
  Shape shape = table.shape();
  ++shape[axis];
  const Value even =
      builder.emit("Concat", {table, filler}, table.tensor().with_shape(shape), {{"axis", unsigned_param(axis)}});
  return {gather(even, axis, indices)};
}

}  // namespace

void reroute_quantized(Program& program, const Accepts& accepts) {
  for (const auto rule : {widen_sum_by_product, part_tanh_from_product, part_root_from_quotient, pad_before_9_by_9,
                          gather_from_even_rows})
    apply_guard(program, accepts, rule);
}

}  // namespace hexglass
