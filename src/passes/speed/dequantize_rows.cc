// before: Gather(8-bit table) -> Cast to int32 -> Subtract(zero point) -> Cast to float -> Multiply(scale)
// after:  Gather(the table with that encoding) -> Dequantize
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> dequantize_rows(Rewriter& rewriter, const Op& op) {
  const auto scalar_operand = [&](const Op& step) {
    const std::optional<Constant>& constant = rewriter.input(step, 1).constant();
    return constant && rewriter.input(step, 0).shape() == rewriter.output(step).shape() ? constant->scalar()
                                                                                        : std::nullopt;
  };
  const Value y = rewriter.output(op);
  if (op.type != OpType::ElementWiseMultiply || !is_float(y.type())) return {};
  const std::optional<Op> to_float = rewriter.sole_source(rewriter.input(op, 0), OpType::Cast);
  if (!to_float) return {};
  const std::optional<Op> shift = rewriter.sole_source(rewriter.input(*to_float, 0), OpType::ElementWiseSubtract);
  const std::optional<Op> widening = rewriter.sole_source(rewriter.input(shift.value_or(*to_float), 0), OpType::Cast);
  if (!widening) return {};
  const std::optional<Op> lookup = rewriter.sole_source(rewriter.input(*widening, 0), OpType::Gather);
  const std::optional<double> scale = scalar_operand(op), zero = shift ? scalar_operand(*shift) : 0;
  if (!lookup || !scale || !zero || !(*scale > 0) || *zero < 0 || *zero > UINT8_MAX) return {};
  const Value table = rewriter.input(*lookup, 0);
  if (!table.constant() || table.type() != ElementType::uint8 || table.encoding() != Encoding::of(1, 0)) return {};

  for (const Op& step : {*to_float, shift.value_or(op), *widening}) rewriter.absorb(step);
  const Value encoded = rewriter.constant(*table.constant(), Encoding::of(*scale, static_cast<int64_t>(*zero)));
  const Value rows =
      rewriter.again(*lookup, {encoded, rewriter.input(*lookup, 1)}, encoded.tensor().with_shape(y.shape()));
  return rewriter.emit(OpType::Dequantize, {rows}, y.tensor());
}

}  // namespace hexglass
