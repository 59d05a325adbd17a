#include "program/movement.h"

#include <algorithm>

#include "base/error.h"

namespace hexglass {
namespace {

// The same Transpose on fewer axes: those of one element are dropped, and neighbours that stay together are joined.
std::pair<Shape, Axes> merge_for_transpose(const Shape& shape, Axes permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return shape[axis] == 1; });
  Axes firsts;
  std::map<int64_t, int64_t> extents;
  for (size_t i = 0; i < permutation.size(); ++i) {
    const int64_t axis = permutation[i];
    const bool follows = i > 0 && permutation[i - 1] < axis && element_count(shape, permutation[i - 1] + 1, axis) == 1;
    if (!follows) firsts.push_back(axis);
    extents.emplace(firsts.back(), 1).first->second *= shape[axis];
  }
  Shape merged;
  for (const auto& entry : extents) merged.push_back(entry.second);
  for (int64_t& first : firsts) first = std::distance(extents.begin(), extents.find(first));
  return {merged, firsts};
}

// Does a Transpose of any rank in steps of rank 4. Each brings one run of axes to its place.
Value transpose_in_steps(Value x, const Axes& permutation) {
  const Shape shape = x.shape();
  const int64_t rank = x.rank();
  Axes order = axis_range(0, rank);
  for (int64_t place = 0; place < rank; ++place) {
    const int64_t begin = std::ranges::find(order, permutation[place]) - order.begin();
    if (begin == place) continue;
    int64_t end = begin + 1;
    while (end < rank && order[end] == permutation[place + end - begin]) ++end;
    const Shape now = permuted(shape, order);
    const Shape blocks = {element_count(now, 0, place), element_count(now, place, begin),
                          element_count(now, begin, end), element_count(now, end, rank)};
    x = transpose(reshape(x, blocks), {0, 2, 1, 3});
    std::rotate(order.begin() + place, order.begin() + begin, order.begin() + end);
  }
  return reshape(x, permuted(shape, permutation));
}

}  // namespace

Shape around_axis(const Shape& shape, int64_t axis) {
  return {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1, std::ssize(shape))};
}

Value reshape(Value x, const Shape& shape) {
  require(element_count(shape) == x.size(), "it cannot give {} the shape {}", format_as(x.tensor()), shape);
  if (const Op* earlier = x.made_by(OpType::Reshape); earlier && x.shape() != shape)
    x = x.builder().value(earlier->inputs[0]);
  if (x.shape() == shape) return x;
  if (x.constant()) return x.builder().constant(x.constant()->reshaped(shape), x.encoding());
  return x.builder().emit(OpType::Reshape, {x}, x.tensor().with_shape(shape));
}

Value before_reshapes(Value x) {
  while (const Op* op = x.made_by(OpType::Reshape)) x = x.builder().value(op->inputs[0]);
  return x;
}

Value transpose(Value x, const Axes& permutation) {
  require(std::ranges::is_permutation(permutation, axis_range(0, x.rank())), "{} is no order of the axes of {}",
          permutation, format_as(x.tensor()));
  if (std::ranges::is_sorted(permutation)) return x;
  if (x.constant()) return x.builder().constant(x.constant()->transposed(permutation), x.encoding());
  if (const Op* earlier = x.made_by(OpType::Transpose)) {
    return transpose(x.builder().value(earlier->inputs[0]), permuted(earlier->integers("perm"), permutation));
  }
  if (x.rank() > kMaxRank) {
    const auto [shape, order] = merge_for_transpose(x.shape(), permutation);
    const Value merged = reshape(x, shape);
    return reshape(merged.rank() > kMaxRank ? transpose_in_steps(merged, order) : transpose(merged, order),
                   permuted(x.shape(), permutation));
  }
  return x.builder().emit(OpType::Transpose, {x}, x.tensor().with_shape(permuted(x.shape(), permutation)),
                          {{"perm", unsigned_list(permutation)}});
}

Axes axis_move(int64_t rank, int64_t from, int64_t to) {
  require(std::max(from, to) < rank && std::min(from, to) >= 0, "its input has only {} axes", rank);
  Axes order = axis_range(0, rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

Value move_axis(Value x, int64_t from, int64_t to) { return transpose(x, axis_move(x.rank(), from, to)); }

Value channels_last(Value x) { return move_axis(x, 1, x.rank() - 1); }

Value channels_first(Value x) { return move_axis(x, x.rank() - 1, 1); }

Value cast(Value x, ElementType type) {
  // Every wide integer in a program is widened from an int32, or is an input that was checked to fit one.
  if (const Op* earlier = x.made_by(OpType::Cast); earlier && is_wide_integer(x.type())) {
    x = x.builder().value(earlier->inputs[0]);
  }
  if (x.type() == type) return x;
  if (x.constant()) return x.builder().constant(x.constant()->converted(type));
  const Value merged = reshape(x, port_shape(x.shape()));
  return reshape(x.builder().emit(OpType::Cast, {merged}, {type, merged.shape()}), x.shape());
}

Value slice(Value x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  if (begin == 0 && end == x.dim(axis) && step == 1) return x;
  Shape shape = x.shape();
  shape[axis] = std::max<int64_t>(0, (end - begin + step - (step > 0 ? 1 : -1)) / step);
  if (element_count(shape) == 0) return x.builder().constant(Constant::filled({x.type(), shape}, 0));
  if (shape[axis] == 1 && step != 1) return slice(x, axis, begin, begin + 1);
  // With integers, a step often fails to compile.
  if (step != 1 && x.type() == ElementType::int32 && x.builder().guard("integer_slice_step")) {
    Axes indices(shape[axis]);
    for (int64_t i = 0; i < shape[axis]; ++i) indices[i] = begin + i * step;
    return gather(x, axis, indices);
  }
  if (x.rank() > kMaxRank || (step != 1 && axis < x.rank() - 2 && !is_float(x.type()))) {
    return reshape(slice(reshape(x, around_axis(x.shape(), axis)), 1, begin, end, step), shape);
  }
  // StridedSlice does not take bool.
  if (x.type() == ElementType::boolean) {
    return cast(slice(cast(x, ElementType::int32), axis, begin, end, step), ElementType::boolean);
  }
  std::vector<int64_t> ranges;
  for (const int64_t extent : x.shape()) ranges.insert(ranges.end(), {0, extent, 1});
  std::ranges::copy(Shape{begin, end, step}, ranges.begin() + 3 * axis);
  return x.builder().emit(OpType::StridedSlice, {x}, x.tensor().with_shape(shape),
                          {{"ranges", Constant::of({ElementType::int32, {x.rank(), 3}}, ranges)},
                           {"begin_mask", 0U},
                           {"end_mask", 0U},
                           {"shrink_axes", 0U},
                           {"new_axes_mask", 0U}});
}

Value gather(Value x, int64_t axis, Value indices) {
  // Gather does not take bool.
  if (x.type() == ElementType::boolean) return cast(gather(cast(x, ElementType::int32), axis, indices), x.type());
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  // The compiler takes minutes over a long tensor's only column.
  if (indices.constant() && indices.size() == x.dim(axis) &&
      indices.constant()->integers() == axis_range(0, x.dim(axis)))
    return reshape(x, shape);
  if (indices.rank() == 0 || std::ssize(shape) > kMaxRank) {
    return reshape(gather(reshape(x, around_axis(x.shape(), axis)), 1, reshape(indices, {indices.size()})), shape);
  }
  return x.builder().emit(OpType::Gather, {x, indices}, x.tensor().with_shape(shape),
                          {{"axis", static_cast<int32_t>(axis)}});
}

Value gather(Value x, int64_t axis, const std::vector<int64_t>& indices) {
  if (indices == axis_range(0, x.dim(axis))) return x;
  return gather(x, axis, x.builder().constant(Constant::of({ElementType::int32, {std::ssize(indices)}}, indices)));
}

Value positions(Builder& builder, const Shape& shape, int64_t axis) {
  Shape along_axis(shape.size() - axis, 1);
  along_axis[0] = shape.at(axis);
  return builder.constant(Constant::of({ElementType::int32, along_axis}, axis_range(0, shape[axis])));
}

Value tile(Value x, const Shape& repeats) {
  if (element_count(repeats) == 1) return x;
  Shape shape = x.shape();
  if (x.rank() <= kMaxRank) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) shape[axis] = element_count(Shape{shape[axis], repeats.at(axis)});
    return x.builder().emit(OpType::Tile, {x}, x.tensor().with_shape(shape), {{"multiples", unsigned_list(repeats)}});
  }
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    x = tile(reshape(x, around_axis(shape, axis)), {1, repeats.at(axis), 1});
    shape[axis] = x.dim(1);
  }
  return reshape(x, shape);
}

Value expand(Value x, const Shape& shape) {
  Shape repeats = broadcast(x.shape(), shape);
  x = reshape(x, padded_to_rank(x.shape(), std::ssize(repeats)));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1) repeats[axis] = 1;
  }
  return tile(x, repeats);
}

Value pad(Value x, int64_t axis, int64_t before, int64_t after, double fill) {
  const auto border = [&](int64_t extent) {
    Shape shape = x.shape();
    shape[axis] = extent;
    return x.builder().constant(Constant::filled({x.type(), shape}, fill));
  };
  return concat({border(before), x, border(after)}, axis);
}

Value concat(std::vector<Value> pieces, int64_t axis) {
  const Value first = pieces.at(0);
  std::erase_if(pieces, [](Value piece) { return piece.size() == 0; });
  if (pieces.size() <= 1) return pieces.empty() ? first : pieces.front();
  Shape shape = pieces.front().shape();
  shape[axis] = 0;
  for (const Value& piece : pieces) shape[axis] += piece.dim(axis);
  if (first.rank() > kMaxRank) {
    for (Value& piece : pieces) piece = reshape(piece, around_axis(piece.shape(), axis));
    return reshape(concat(pieces, 1), shape);
  }
  return first.builder().emit(OpType::Concat, pieces, {first.type(), shape}, {{"axis", unsigned_param(axis)}});
}

}  // namespace hexglass
