// Float operators whose constant weights are quantised in blocks, and packed into bytes.
#include <array>
#include <utility>

#include "base/weights.h"
#include "lower/indexing.h"
#include "lower/matrix.h"
#include "lower/registry.h"
#include "program/storage.h"

namespace hexglass {
namespace {

void lower_gather_block_quantized(Lowering& op) {
  Constant table = op.constant_input(0, "table");
  const int64_t rank = std::ssize(table.shape()), bits = op.integer("bits", 4);
  const int64_t axis = op.axis("gather_axis", 0, rank), blocked = op.axis("quantize_axis", 1, rank);
  const Constant& scales = op.constant_input(2, "scales");
  const bool is_bytes = op.input_type(0) == ElementType::uint8, is_packed = is_bytes && bits == 4;
  require(bits == 4 || bits == 8, "its table has {} bits, and only 4 and 8 are implemented", bits);
  // Bytes hold two values along the last axis, and its end is padded to a whole byte.
  const auto widened_rows = [&](const Constant& packed, int64_t columns) {
    Shape shape = packed.shape();
    const int64_t padded = 2 * std::exchange(shape.back(), columns);
    return unpacked(packed, {2 * packed.size() / padded, padded}, /*is_signed=*/false)
        .leading_columns(columns)
        .reshaped(shape);
  };
  if (is_packed) table = widened_rows(table, 2 * table.shape().back());
  Constant zero_points = Constant::filled({table.type(), {}}, !is_bytes ? 0 : bits == 4 ? 8 : 128);
  if (op.has_input(3)) zero_points = op.constant_input(3, "zero points");
  if (op.has_input(3) && is_packed) zero_points = widened_rows(zero_points, scales.shape().back());
  const auto weights = QuantizedWeights::from_onnx(table, scales, zero_points, blocked, op.integer("block_size", 128));

  // Only the rows that are picked are made real, so the table stays at a byte to a value.
  Shape blocks = table.shape();
  const int64_t size = weights.block[blocked];
  require(axis < blocked && blocks[blocked] % size == 0,
          "its blocks lie along or before the axis that it indexes, or are uneven");
  const Value indices = from_front(op.input(1), blocks[axis]);
  const auto picked = [&](const Constant& from, int64_t inner) {
    Shape shape = around_axis(from.shape(), axis);
    const Value stored = op.constant(from.reshaped(shape), plain_storage(from.type(), {}).encoding);
    const Value rows = gather(stored, 1, reshape(indices, {indices.size()}));
    const int64_t after = element_count(blocks, blocked + 1, rank);
    return reshape(convert(is_float(rows.type()) ? rows : widened(rows), op.output_type()),
                   {rows.size() / inner / after, inner, after});
  };
  const Value steps = picked(table, size);
  const Value zeros = op.has_input(3) ? picked(zero_points, 1) : scalar(steps, zero_points.numbers()[0]);
  op.output(0, reshape((steps - zeros) * picked(scales, 1), op.output_shape()));
}

// Weights [N, blocks, bytes of a block], with scales and zero points [N, blocks].
void lower_matmul_nbits(Lowering& op) {
  op.ignore({"accuracy_level"});
  const int64_t depth = op.integer("K", 0), columns = op.integer("N", 0), block = op.integer("block_size", 0);
  const auto bits = static_cast<int>(op.integer("bits", 4));
  require(bits == 2 || bits == 4 || bits == 8, "its weights have {} bits, and only 2, 4 and 8 are implemented", bits);
  require(!op.has_input(4), "it reorders its groups with g_idx");
  require(op.integer("weight_prepacked", 0) == 0, "its weights are packed for another provider");
  require(block > 0 && depth > 0, "its block_size or K is not positive");
  const int64_t blocks = (depth + block - 1) / block, in_byte = 8 / bits;
  // Rows are padded to whole bytes and whole blocks.
  const auto rows_of = [&](const Constant& packed, int64_t padded, int64_t used) {
    require(packed.type() == ElementType::uint8, "its weights are packed into {}, and not into bytes", packed.type());
    const Shape shape = {columns, (padded + in_byte - 1) / in_byte * in_byte};
    return (bits < 8 ? unpacked(packed, shape, /*is_signed=*/false, bits) : packed.reshaped(shape))
        .leading_columns(used);
  };
  Constant zero_points = Constant::filled({ElementType::uint8, {}}, 1 << (bits - 1));
  if (op.has_input(3)) zero_points = op.constant_input(3, "zero points");
  if (op.has_input(3) && !is_float(zero_points.type())) zero_points = rows_of(zero_points, blocks, blocks);
  const auto weights =
      QuantizedWeights::from_onnx(rows_of(op.constant_input(1, "weights"), blocks * block, depth),
                                  op.constant_input(2, "scales"), zero_points, 1, block, bits < 8 ? bits : 0);
  const Value x = op.input(0);
  op.output(0, matmul(x, transpose(op.constant(dequantized(weights, x.type())), {1, 0}), op.optional_input(5)));
}

// Weights [N, K] as codes of 4 bits, the first in the high half of a byte, with a scale for each block of the flat
// list. The codes are not evenly spaced, so HTP gets floats.
void lower_matmul_bnb4(Lowering& op) {
  // A sign, two bits of exponent and one of fraction, over the largest; and the quantiles of a normal distribution.
  static constexpr std::array<std::array<float, 16>, 2> kCodes = {{
      {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, 0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F,
       -1.0F / 6, -0.25F},
      {-1, -0.696193F, -0.525073F, -0.394917F, -0.284441F, -0.184773F, -0.09105F, 0, 0.07958F, 0.16093F, 0.246112F,
       0.337915F, 0.44071F, 0.562617F, 0.722957F, 1},
  }};
  const int64_t depth = op.integer("K", 0), columns = op.integer("N", 0), block = op.integer("block_size", 0);
  const int64_t kind = op.integer("quant_type", 1), count = element_count(Shape{columns, depth});
  op.ignore({"training_mode"});
  require(kind == 0 || kind == 1, "its quant_type is {}", kind);
  const Constant &packed = op.constant_input(1, "weights"), &scales = op.constant_input(2, "scales");
  require(block > 0 && count > 0 && packed.size() > (count - 1) / 2 && scales.size() > (count - 1) / block,
          "its weights and scales are too few for {} by {} in blocks of {}", columns, depth, block);
  const auto fill = [=](const std::byte* from, std::byte* to) {
    const std::vector<double> factors = scales.numbers();
    for (int64_t i = 0; i < count; ++i) {
      const int code = std::to_integer<int>(from[i / 2]) >> (i % 2 == 0 ? 4 : 0) & 0xF;
      reinterpret_cast<float*>(to)[i] = static_cast<float>(kCodes[kind][code] * factors[i / block]);
    }
  };
  const std::string recipe =
      fmt::format("decode {} {} in blocks of {} by {} {}", count, kind, block, scales.tensor(), scales.digest());
  const Value x = op.input(0);
  const Value weights =
      op.constant(packed.derived({ElementType::float32, {columns, depth}}, recipe, fill).converted(x.type()));
  op.output(0, matmul(x, op.flag("transB", true) ? transpose(weights, {1, 0}) : weights));
}

}  // namespace

Operators packed_weight_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", lower_gather_block_quantized,
       "A constant table of 4 or 8 bits, with whole blocks along a later axis."},
      {"com.microsoft.MatMulBnb4", lower_matmul_bnb4, "Constant weights, which become FP16."},
      {"com.microsoft.MatMulNBits", lower_matmul_nbits, "Constant weights of 2, 4 or 8 bits; no g_idx."},
  };
}

}  // namespace hexglass
