// before: Gather(table [V, 384])
// after:  Gather(table [V, 6, 64]) -> Reshape
#include <cmath>

#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> split_tables(Rewriter& rewriter, const Op& op) {
  // The compiler fetches a smaller table whole, and is then slower on pieces.
  constexpr int64_t kLargestFetched = 8 << 20;
  if (op.type != OpType::Gather || std::get<int32_t>(op.params.at("axis")) != 0) return {};
  const Value table = rewriter.input(op, 0), indices = rewriter.input(op, 1);
  if (!table.constant() || table.rank() != 2) return {};
  const bool is_bytes = element_size(table.type()) == 1 || table.constant()->stored_form() != nullptr;
  if (table.size() * (is_bytes ? 1 : 2) <= kLargestFetched) return {};
  const int64_t width = table.dim(1), piece = width % 64 == 0 ? 64 : 32;
  if (width % piece != 0 || width == piece) return {};
  const auto rows_of = [&](Value whole) {
    const Value rows =
        gather(reshape(whole, {whole.dim(0), width / piece, piece}), 0, reshape(indices, {1, indices.size()}));
    return reshape(rows, rewriter.output(op).shape());
  };
  if (table.type() != ElementType::uint16 || !table.encoding() || table.size() <= kLargestFetched)
    return rows_of(table);
  // The estimate has no price for such a lookup of 16 bits, so each byte has its own.
  const double scale = table.encoding()->scale();
  const int64_t zero_point = table.encoding()->zero_points[0];
  const auto byte_of = [&](int shift) {
    const auto fill = [shift, count = table.size()](const std::byte* from, std::byte* to) {
      for (int64_t i = 0; i < count; ++i) to[i] = from[2 * i + shift / 8];
    };
    const Constant bytes =
        table.constant()->derived({ElementType::uint8, table.shape()}, fmt::format("byte at {}", shift), fill);
    const int64_t own_zero = zero_point >> shift & UINT8_MAX;
    const Value rows = rows_of(rewriter.constant(bytes, Encoding::of(std::ldexp(scale, shift), own_zero)));
    return rewriter.emit(OpType::Convert, {rows}, {table.type(), rows.shape(), Encoding::of(scale, own_zero << shift)},
                         {{"dynamic_input_data", false}, {"dynamic_output_data", false}});
  };
  return rewriter.emit(OpType::ElementWiseAdd, {byte_of(8), byte_of(0)}, rewriter.output(op).tensor());
}

}  // namespace hexglass
