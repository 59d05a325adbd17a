// Operators that read an image at coordinates which arrive at run time.
#include <algorithm>
#include <cmath>

#include "lower/declared_shapes.h"
#include "lower/indexing.h"
#include "lower/matrix.h"
#include "lower/registry.h"
#include "lower/window.h"

namespace hexglass {
namespace {

// One neighbour of each point along one axis: a whole number, which may lie outside the image, and its weight.
struct Tap {
  Value position;
  std::optional<Value> weight;
};
using Taps = std::vector<Tap>;

Taps taps_at(Value coordinate, const std::string& method) {
  if (method == "nearest") return {{convert(round(coordinate), ElementType::int32)}};
  const Value floor = elementwise(OpType::ElementWiseFloor, {coordinate});
  const Value t = coordinate - floor, rest = 1 - t, first = convert(floor, ElementType::int32);
  if (method == "linear") return {{first, rest}, {first + 1, t}};
  constexpr double kA = -0.75;
  const auto inner = [](Value d) { return (d * (kA + 2) + -(kA + 3)) * d * d + 1; };
  return {
      {first + -1, t * rest * rest * kA}, {first, inner(t)}, {first + 1, inner(rest)}, {first + 2, rest * t * t * kA}};
}

Value clamped(Value position, int64_t extent) {
  return minimum(maximum(position, scalar(position, 0)), scalar(position, static_cast<double>(extent - 1)));
}

Tap with_zeros_outside(const Tap& tap, int64_t extent, Value like) {
  const Value inside = clamped(tap.position, extent),
              is_inside = predicate(OpType::ElementWiseEqual, {inside, tap.position});
  return {inside, select(is_inside, tap.weight.value_or(scalar(like, 1)), scalar(like, 0))};
}

// Mirrors at the outer pixels' centres, or at their edges.
Value reflected(Value position, int64_t extent, bool at_centres) {
  const auto period = static_cast<double>(std::max<int64_t>(at_centres ? 2 * extent - 2 : 2 * extent, 1));
  const Value phase = modulo(position, period);
  return minimum(phase, period - (at_centres ? 0 : 1) - phase);
}

// `pixels` has a row for each pixel of each image. `offsets` says which image each point is in, and the taps of each
// spatial axis have the points' shape. The result has one more axis, for the channels.
Value weighted_pixels(Value pixels, Value offsets, std::span<const int64_t> extents, std::span<const Taps> taps) {
  if (taps.empty()) return gather(pixels, 0, offsets);
  std::optional<Value> sum;
  for (const Tap& tap : taps.front()) {
    Value term = weighted_pixels(pixels, offsets * static_cast<double>(extents.front()) + tap.position,
                                 extents.subspan(1), taps.subspan(1));
    Shape beside = tap.position.shape();
    beside.push_back(1);
    if (tap.weight) term = term * reshape(*tap.weight, beside);
    sum = sum ? *sum + term : term;
  }
  return sum.value();
}

void lower_grid_sample(Lowering& op) {
  const Value image = channels_last(op.input(0)), grid = convert(op.input(1), image.type());
  require(is_float(image.type()), "it interpolates integers, and FP16 could round them the other way");
  std::string method = op.text("mode", "linear");
  if (method.starts_with("bi")) method.erase(0, 2);
  const std::string padding = op.text("padding_mode", "zeros");
  const bool aligns = op.flag("align_corners");
  const Shape extents = spatial(op.input(0).shape());
  const int64_t rank = std::ssize(extents);
  require(rank <= 3 && grid.rank() == image.rank() && grid.dim(-1) == rank && grid.dim(0) == image.dim(0),
          "its grid {} does not suit its input {}", grid.shape(), op.input(0).shape());
  Shape shape = grid.shape();
  shape.back() = image.dim(-1);
  if (rank == 2 && method == "linear" && padding != "reflection") {
    const Params params = {{"align_corners", aligns}, {"mode", 0U}, {"padding_mode", padding == "border" ? 1U : 0U}};
    return op.output(0, channels_first(op.emit(OpType::GridSample, {image, grid}, {image.type(), shape}, params)));
  }

  const Shape points = {grid.dim(0), grid.size() / grid.dim(0) / rank};
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto extent = static_cast<double>(extents[axis]);
    const Value unit = reshape(slice(as_rows(grid, rank + 1), 1, rank - 1 - axis, rank - axis), points);
    Value coordinate = unit * ((aligns ? extent - 1 : extent) / 2) + (extent - 1) / 2;
    for (Tap& tap : taps.emplace_back(taps_at(coordinate, method))) {
      if (padding == "zeros") tap = with_zeros_outside(tap, extents[axis], image);
      if (padding == "border") tap.position = clamped(tap.position, extents[axis]);
      if (padding == "reflection") tap.position = reflected(tap.position, extents[axis], aligns);
    }
  }
  const Value y = weighted_pixels(as_rows(image, rank + 1), positions(image.builder(), points, 0), extents, taps);
  op.output(0, channels_first(reshape(y, shape)));
}

void lower_affine_grid(Lowering& op) {
  const Value theta = op.input(0);
  const Shape& shape = op.output_shape();
  require(shape.size() > 2 && shape.back() + 2 == std::ssize(shape), "its declared output {} is no grid", shape);
  const int64_t rank = shape.back(), count = element_count(shape, 1, rank + 1);
  require(count < 1 << 24, "its grid has {} points, and Hexglass makes at most 2^24", count);
  const bool aligns = op.flag("align_corners");
  std::vector<double> base((rank + 1) * count, 1);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = shape.at(axis + 1), stride = element_count(shape, axis + 2, rank + 1);
    for (int64_t point = 0; point < count; ++point) {
      const auto twice = static_cast<double>(point / stride % extent * 2), size = static_cast<double>(extent);
      base[(rank - 1 - axis) * count + point] = (aligns ? twice / std::max(size - 1, 1.0) : (twice + 1) / size) - 1;
    }
  }
  Value grid = matmul(theta, op.constant(Constant::of({theta.type(), {rank + 1, count}}, base)));
  if (!op.is_constant_input(1)) {
    grid = provided(grid, matches(slice(op.input(1), 0, 2, rank + 2), Shape(shape.begin() + 1, shape.end() - 1)));
  }
  op.output(0, reshape(transpose(grid, {0, 2, 1}), shape));
}

// Samples what each element of the kernel meets, and multiplies that by the weights.
void lower_deform_conv(Lowering& op) {
  const Value x = op.input(0), weights = op.input(1);
  require(x.rank() == 4, "it has {} spatial axes, and Hexglass takes 2", x.rank() - 2);
  op.ignore({"kernel_shape"});
  const Window window =
      read_steps_and_pads(op, spatial(x.shape()), spatial(op.output_shape()), spatial(weights.shape()));
  const int64_t groups = op.integer("group", 1), fields = op.integer("offset_group", 1);
  require(groups > 0 && fields > 0, "its groups are not positive");
  const int64_t batch = x.dim(0), kernel = element_count(window.kernel), outputs = element_count(window.output);
  const Shape points = {batch * fields, kernel * outputs};
  const Value shifts = reshape(op.input(2), {points[0], kernel, 2, outputs});

  std::vector<Taps> taps;
  for (const int64_t axis : {0, 1}) {
    Shape regular(points[1]);
    const auto along = [&](int64_t index, const Shape& sizes) {
      return axis == 0 ? index / sizes[1] : index % sizes[1];
    };
    for (int64_t i = 0; i < points[1]; ++i) {
      regular[i] = along(i % outputs, window.output) * window.strides[axis] - window.pads_before[axis] +
                   along(i / outputs, window.kernel) * window.dilations[axis];
    }
    // The shifts alone are small, so FP16 keeps their fractions.
    const Value origins = op.constant(Constant::of({ElementType::int32, {points[1]}}, regular));
    for (Tap& tap : taps.emplace_back(taps_at(reshape(slice(shifts, 2, axis, axis + 1), points), "linear"))) {
      tap = with_zeros_outside({tap.position + origins, tap.weight}, window.input[axis], x);
    }
  }
  const int64_t depth = x.dim(1) / fields;
  const Value pixels = as_rows(transpose(reshape(x, {points[0], depth, x.dim(2) * x.dim(3)}), {0, 2, 1}), 2);
  Value met = weighted_pixels(pixels, positions(x.builder(), points, 0), window.input, taps);
  if (op.has_input(4)) met = met * reshape(op.input(4), {points[0], points[1], 1});
  const Value columns = reshape(transpose(met, {0, 2, 1}), {batch, groups, x.dim(1) / groups * kernel, outputs});
  const Value filters = reshape(weights, {1, groups, weights.dim(0) / groups, columns.dim(2)});
  const Value y = reshape(matmul(filters, columns), op.output_shape());
  op.output(0, op.has_input(3) ? y + reshape(op.input(3), {y.dim(1), 1, 1}) : y);
}

void lower_roi_align(Lowering& op) {
  const Value image = channels_last(op.input(0));
  op.ignore({"output_height", "output_width"});
  require(op.text("mode", "avg") == "avg", "it takes maxima, and HTP's RoiAlign only averages");
  const double scale = op.real("spatial_scale", 1);
  const int64_t ratio = op.integer("sampling_ratio", 0);
  require(scale > 0 && ratio <= 64, "its spatial_scale {} or sampling_ratio {} is out of range", scale, ratio);
  const auto samples = static_cast<int32_t>(ratio > 0 ? ratio : -1);
  const std::string mode = op.text("coordinate_transformation_mode", op.opset() < 16 ? "" : "half_pixel");
  const Params params = {{"img_size_ratio", Constant::filled({ElementType::float32, {2}}, 1 / scale)},
                         {"num_samples_y", samples},
                         {"num_samples_x", samples},
                         {"aligned", mode == "half_pixel"},
                         {"allow_invalid_roi", true}};
  const std::vector<Value> inputs = {image, op.input(1), checked_indices(op.input(2), image.dim(0))};
  const TensorType result{image.type(), permuted(op.output_shape(), {0, 2, 3, 1})};
  op.output(0, channels_first(op.emit(OpType::RoiAlign, inputs, result, params)));
}

// The maximum of each of `bins` parts of [first, last] along an axis; 0 for a part outside the image.
Value pool_bins(Value x, int64_t axis, int64_t first, int64_t last, int64_t bins) {
  const float size = static_cast<float>(std::max<int64_t>(last - first + 1, 1)) / static_cast<float>(bins);
  const auto inside = [&](float at) { return std::clamp<int64_t>(first + std::llround(at), 0, x.dim(axis)); };
  std::vector<Value> maxima;
  for (int64_t bin = 0; bin < bins; ++bin) {
    const int64_t begin = inside(std::floor(static_cast<float>(bin) * size));
    const int64_t end = inside(std::ceil(static_cast<float>(bin + 1) * size));
    maxima.push_back(begin < end ? reduce(OpType::ReduceMax, slice(x, axis, begin, end), {axis})
                                 : slice(x, axis, 0, 1) * 0);
  }
  return concat(maxima, axis);
}

void lower_max_roi_pool(Lowering& op) {
  constexpr int64_t kMostRegions = 128;
  const Value x = op.input(0);
  const Shape bins = op.integers("pooled_shape");
  const double scale = op.real("spatial_scale", 1);
  const std::vector<double> regions = op.constant_input(1, "regions").numbers();
  require(std::ssize(regions) <= 5 * kMostRegions, "it has more than {} regions", kMostRegions);
  std::vector<Value> pooled;
  for (size_t first = 0; first < regions.size(); first += 5) {
    const auto corner = [&](size_t i) { return std::llround(std::clamp(regions.at(first + i) * scale, -1e9, 1e9)); };
    const int64_t index = std::llround(regions[first]);
    require(index >= 0 && index < x.dim(0), "a region is in image {} of {}", index, x.dim(0));
    const Value rows = pool_bins(slice(x, 0, index, index + 1), 2, corner(2), corner(4), bins.at(0));
    pooled.push_back(pool_bins(rows, 3, corner(1), corner(3), bins.at(1)));
  }
  op.output(0, concat(pooled, 0));
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", lower_affine_grid},
      {"DeformConv", lower_deform_conv, "2 spatial axes."},
      {"GridSample", lower_grid_sample, "Floats only; 1 to 3 spatial axes."},
      {"MaxRoiPool", lower_max_roi_pool, "At most 128 regions, which must be constant."},
      {"RoiAlign", lower_roi_align, "Only the mode `avg`."},
  };
}

}  // namespace hexglass
