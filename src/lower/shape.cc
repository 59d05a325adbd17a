// Operators that rearrange elements by rules known at compile time.
#include <algorithm>
#include <numeric>

#include "graph/shape_corrections.h"
#include "lower/declared_shapes.h"
#include "lower/indexing.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// Shapes are static, so the output's shape says all that the attributes and other inputs do.
void lower_to_output_shape(Lowering& op) {
  op.ignore({"allowzero", "axes", "axis"});
  op.output(0, reshape(op.input(0), op.output_shape()));
}

void lower_reshape(Lowering& op) {
  if (!op.has_input(1) || op.is_constant_input(1)) return lower_to_output_shape(op);
  const Value x = op.input(0), asked = op.input(1);
  const Shape& shape = op.output_shape();
  Shape copied = op.flag("allowzero") ? Shape() : x.shape();
  copied.resize(shape.size());
  const Value is_copied = matches(asked, Shape(shape.size(), 0)), is_inferred = matches(asked, Shape(shape.size(), -1));
  const Value extents = select(is_copied, op.constant(Constant::of(asked.tensor(), copied)), asked);
  op.output(0, reshape(provided(x, predicate(OpType::ElementWiseOr, {is_inferred, matches(extents, shape)})), shape));
}

void lower_squeeze(Lowering& op) {
  // Axes that arrive at run time could contradict the declared shape.
  if (op.has_input(1)) op.constant_input(1, "axes");
  lower_to_output_shape(op);
}

void lower_dropout(Lowering& op) {
  op.ignore({"ratio", "seed"});
  require(!op.has_input(2) || op.constant_input(2, "training mode").scalar() == 0, "it is in training mode");
  op.output(0, op.input(0));
}

void lower_transpose(Lowering& op) {
  const Value x = op.input(0);
  Axes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  op.output(0, transpose(x, op.integers("perm", reversed)));
}

void lower_concat(Lowering& op) {
  op.output(0, concat(op.inputs(), op.axis("axis", 0, std::ssize(op.output_shape()))));
}

void lower_split(Lowering& op) {
  op.ignore({"num_outputs"});
  Value x = op.input(0);
  const int64_t axis = op.axis("axis", 0, x.rank()), count = op.output_count();
  Shape sizes = op.integers("split");
  if (op.is_constant_input(1)) {
    sizes = op.constant_input(1, "sizes").integers();
  } else if (op.has_input(1)) {
    for (int64_t piece = 0; piece < count; ++piece) sizes.push_back(op.output_shape(piece).at(axis));
    x = provided_input_is(op, 1, sizes, x);
  }
  if (sizes.empty()) {
    sizes.assign(count, (x.dim(axis) + count - 1) / count);
    sizes.back() = x.dim(axis) - (count - 1) * sizes[0];
  }
  require(std::ssize(sizes) == count && std::ranges::min(sizes) >= 0 &&
              std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == x.dim(axis),
          "it cannot cut {} elements into {} pieces of {}", x.dim(axis), count, sizes);
  for (int64_t piece = 0, begin = 0; piece < count; begin += sizes[piece++]) {
    if (op.wants_output(piece)) op.output(piece, slice(x, axis, begin, begin + sizes[piece]));
  }
}

void lower_expand(Lowering& op) {
  Value x = op.input(0);
  if (op.is_constant_input(1)) return op.output(0, expand(x, op.constant_input(1, "shape").integers()));
  const Shape& shape = op.output_shape();
  const Value asked = op.input(1);
  const int64_t unnamed = std::ssize(shape) - asked.size();
  require(unnamed >= 0 && x.rank() <= std::ssize(shape), "its declared output {} has too few axes", shape);
  // An extent of one leaves the input's as it is.
  const Shape own = padded_to_rank(x.shape(), std::ssize(shape));
  require(std::equal(own.begin(), own.begin() + unnamed, shape.begin()), "it cannot give the declared {}", shape);
  const Value kept = op.constant(Constant::of(asked.tensor(), Shape(own.begin() + unnamed, own.end())));
  const Value extents = select(matches(asked, Shape(asked.size(), 1)), kept, asked);
  op.output(0, expand(provided(x, matches(extents, Shape(shape.begin() + unnamed, shape.end()))), shape));
}

void lower_tile(Lowering& op) {
  const Value x = op.input(0);
  require(x.size() > 0, "its input is empty, and HTP has no empty tensors");
  Shape repeats;
  for (int64_t axis = 0; axis < x.rank(); ++axis) repeats.push_back(op.output_shape().at(axis) / x.dim(axis));
  op.output(0, tile(provided_input_is(op, 1, repeats, x), repeats));
}

// Each axis becomes a Gather of as many elements as the model declares.
Value slice_at_run_time(Lowering& op) {
  Value x = op.input(0);
  const int64_t rank = x.rank();
  const auto list = [&](size_t index) {
    if (!op.is_constant_input(index)) return op.input(index);
    // Exporters write "to the end" as the largest int64.
    return op.constant(op.constant_input(index, "bounds").mapped(ElementType::int32, 1, 0));
  };
  for (const int64_t axis : possible_axes(op, 3, list(1).size(), rank)) {
    const int64_t count = op.output_shape().at(axis);
    const auto entry = [&](size_t index, int64_t fallback) {
      return entry_for_axis(op, 3, list(index), axis, rank, fallback);
    };
    const Value every = positions(x.builder(), {count}, 0), extent = scalar(every, static_cast<double>(x.dim(axis)));
    const Value step = op.has_input(4) ? maximum(minimum(entry(4, 1), extent), 0 - extent) : scalar(every, 1);
    const Value backwards = cast(reshape(step, {1}) < 0, ElementType::int32);
    const auto position = [&](Value index, Value lowest) {
      return minimum(maximum(from_front(index, x.dim(axis)), lowest), extent - backwards);
    };
    const Value begin = position(entry(1, 0), scalar(every, 0));
    // See is_open_end.
    const Value given = entry(2, x.dim(axis)), is_open = cast(matches(given, {INT32_MAX}), ElementType::int32);
    const Value end = select(is_open * backwards > 0, scalar(every, -1), position(given, 0 - backwards));
    // The last element lies before the end, and the next would not.
    const Value overshoot = (begin + step * static_cast<double>(count) - end) * (1 - backwards * 2);
    const Value fits = concat({overshoot > -1, overshoot - abs(step) < 0}, 0);
    x = gather(x, axis, indices_provided(begin + every * step, fits));
  }
  return x;
}

void lower_slice(Lowering& op) {
  for (size_t index = 1; index <= 4; ++index) {
    if (op.has_input(index) && !op.is_constant_input(index)) return op.output(0, slice_at_run_time(op));
  }
  Value x = op.input(0);
  const Shape starts = op.integers_or_input("starts", 1), ends = op.integers_or_input("ends", 2);
  Axes axes = op.integers_or_input("axes", 3);
  Shape steps = op.integers_or_input("steps", 4);
  if (axes.empty()) axes = axis_range(0, std::ssize(starts));
  steps.resize(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size(), "it has {} starts, {} ends and {} axes",
          starts.size(), ends.size(), axes.size());
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = normalized_axis(axes[i], x.rank()), extent = x.dim(axis);
    require(steps[i] != 0 && extent > 0, "it has a step of 0 or an empty input");
    const SliceRange range = SliceRange::within(extent, starts[i], ends[i], steps[i]);
    x = slice(x, axis, range.begin, range.end, range.step);
  }
  op.output(0, x);
}

// DepthToSpace and SpaceToDepth. HTP's own take no integers.
auto block_shuffle(bool to_space) {
  return [=](Lowering& op) {
    const Value x = op.input(0);
    const int64_t block = op.integer("blocksize", 1);
    const bool is_depth_major = op.text("mode", "DCR") == "CRD";
    const Shape& deep = to_space ? x.shape() : op.output_shape();
    require(x.rank() == 4 && block > 0 && block <= deep.at(1), "its block of {} does not suit {}", block, x.shape());
    if (is_float(x.type())) {
      const Params params = {{"block_size", unsigned_list({block, block})}, {"mode", is_depth_major ? 1U : 0U}};
      const TensorType result{x.type(), permuted(op.output_shape(), {0, 2, 3, 1})};
      const OpType op_type = to_space ? OpType::DepthToSpace : OpType::SpaceToDepth;
      return op.output(0, channels_first(op.emit(op_type, {channels_last(x)}, result, params)));
    }
    const Shape in_space = {deep[0], deep[1] / block / block, deep[2], block, deep[3], block};
    const Axes to_depth = is_depth_major ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4};
    const Value y = to_space ? transpose(reshape(x, permuted(in_space, to_depth)), inverse(to_depth))
                             : transpose(reshape(x, in_space), to_depth);
    op.output(0, reshape(y, op.output_shape()));
  };
}

}  // namespace

Operators shape_operators() {
  return {
      {"Concat", lower_concat},
      {"DepthToSpace", block_shuffle(/*to_space=*/true)},
      {"Dropout", lower_dropout, "Not in training mode, and without the mask."},
      {"Expand", lower_expand},
      {"Flatten", lower_to_output_shape},
      {"Identity", lower_to_output_shape},
      {"Reshape", lower_reshape},
      {"Slice", lower_slice},
      {"SpaceToDepth", block_shuffle(/*to_space=*/false)},
      {"Split", lower_split},
      {"Squeeze", lower_squeeze, "The axes must be constant."},
      {"Tile", lower_tile},
      {"Transpose", lower_transpose},
      {"Unsqueeze", lower_squeeze, "The axes must be constant."},
  };
}

}  // namespace hexglass
