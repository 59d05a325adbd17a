// Rotary position embeddings.
#include "lower/rotary.h"

#include <algorithm>

#include "lower/attention.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// The node's first input, whose heads may be merged.
void rotate_input(Lowering& op, const Rotation& rotation, int64_t heads) {
  const Value x = op.input(0), split = x.rank() == 4 ? x : split_heads(x, heads);
  const int64_t given = op.integer("rotary_embedding_dim", 0), turned = given > 0 ? given : split.dim(3);
  require(turned == 2 * rotation.cosines.dim(-1), "it turns {} elements of each head, but has {} angles for each",
          turned, rotation.cosines.dim(-1));
  const Value y = rotation.applied_to(split);
  op.output(0, x.rank() == 4 ? y : merge_heads(y));
}

void lower_rotary_embedding(Lowering& op) {
  const Rotation angles{op.input(1), op.input(2), op.flag("interleaved")};
  rotate_input(op, op.has_input(3) ? angles.at(op.input(3)) : angles, op.integer("num_heads", 0));
}

void lower_contrib_rotary_embedding(Lowering& op) {
  require(op.real("scale", 1) == 1, "its scale is not 1");
  require(!op.flag("is_packed_batching"), "its batches are packed");
  const Value x = op.input(0);
  const Rotation tables{op.input(2), op.input(3), op.flag("interleaved")};
  Value positions = op.input(1);
  // One number is the position of the first token.
  if (const int64_t length = x.dim(-2); positions.size() == 1 && length > 1) {
    positions = reshape(positions, {1, 1}) + reshape(positions_along(x.builder(), 3, length), {1, length});
  }
  const int64_t heads = op.integer("num_heads", 0), size = std::max<int64_t>(2 * tables.cosines.dim(-1), 1);
  rotate_input(op, tables.at(positions.size() == 1 ? reshape(positions, {1, 1}) : positions),
               heads > 0 && op.integer("rotary_embedding_dim", 0) > 0 ? heads : x.dim(-1) / size);
}

}  // namespace

Rotation Rotation::at(Value positions) const {
  require(positions.rank() == 2 && cosines.rank() == 2 && cosines.shape() == sines.shape(),
          "its positions {} do not suit its tables {}", positions.shape(), cosines.shape());
  const auto rows_of = [&](Value table) {
    return table.builder().emit(OpType::Gather, {table, positions},
                                {table.type(), {positions.dim(0), positions.dim(1), table.dim(1)}}, {{"axis", 0}});
  };
  return {rows_of(cosines), rows_of(sines), is_interleaved};
}

Value Rotation::applied_to(Value x) const {
  const Shape angles = {x.dim(0), x.dim(2), cosines.dim(-1)};
  const int64_t turned = 2 * angles[2];
  require(cosines.rank() == 3 && cosines.shape() == sines.shape() && broadcast(cosines.shape(), angles) == angles &&
              turned <= x.dim(3),
          "its angles {} do not suit its input {}", cosines.shape(), x.shape());
  const Value front = slice(x, 3, 0, turned);
  // The estimate has no price for HTP's own op, and is no higher without it.
  if (!is_interleaved && turned % kVectorLength == 0) {
    const auto for_heads = [&](Value half) {
      return reshape(concat({half, half}, 2), {cosines.dim(0), 1, cosines.dim(1), turned});
    };
    // The signs come after the Concat: before it, the compiler loses all but the first of a batch of looked-up rows.
    std::vector<double> signs(turned, 1);
    std::fill_n(signs.begin(), turned / 2, -1);
    const Value signed_sines = for_heads(sines) * x.builder().constant(Constant::of({x.type(), {turned}}, signs));
    const Value swapped = concat({slice(x, 3, turned / 2, turned), slice(x, 3, 0, turned / 2)}, 3);
    const Value y = front * for_heads(cosines) + swapped * signed_sines;
    return turned == x.dim(3) ? y : concat({y, slice(x, 3, turned, x.dim(3))}, 3);
  }
  const Value y = x.builder().emit(OpType::RotaryEmbedding, {front, expand(cosines, angles), expand(sines, angles)},
                                   {x.type(), front.shape()},
                                   {{"interleaved", is_interleaved}, {"rotary_embedding_dim", unsigned_param(turned)}});
  return turned == x.dim(3) ? y : concat({y, slice(x, 3, turned, x.dim(3))}, 3);
}

Operators rotary_operators() {
  return {
      {"RotaryEmbedding", lower_rotary_embedding},
      {"com.microsoft.RotaryEmbedding", lower_contrib_rotary_embedding, "No scale or packed batches."},
  };
}

}  // namespace hexglass
