// Resize in every mode. Each axis's sampling is worked out at compile time; HTP's own resize ops are used only where
// they would sample in just that way, and Gather or a matrix product does the rest.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "lower/declared_shapes.h"
#include "lower/matrix.h"
#include "lower/registry.h"
#include "lower/window.h"

namespace hexglass {
namespace {

// In float32, as on the CPU, since a coordinate's last bit can decide which neighbour is the nearest.
struct ResizedAxis {
  int64_t input, output;
  float scale = 1, start = 0, end = 1;

  float coordinate(const std::string& mode, int64_t position) const {
    const auto x = static_cast<float>(position), from = static_cast<float>(input), to = static_cast<float>(output);
    const float half_pixel = (x + 0.5F) / scale - 0.5F;
    if (mode == "tf_crop_and_resize") {
      return output > 1 ? start * (from - 1) + x * (end - start) * (from - 1) / (to - 1)
                        : (start + end) * (from - 1) / 2;
    }
    if (scale == 1) return x;
    if (mode == "half_pixel") return half_pixel;
    if (mode == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + half_pixel;
    if (mode == "pytorch_half_pixel") return output > 1 ? half_pixel : 0;
    if (mode == "align_corners") return output > 1 ? x * (from - 1) / (to - 1) : 0;
    if (mode == "tf_half_pixel_for_nn") return (x + 0.5F) / scale;
    require(mode == "asymmetric", "its coordinate_transformation_mode '{}' is unknown", mode);
    return x / scale;
  }

  std::vector<double> coordinates(const std::string& mode) const {
    std::vector<double> all;
    for (int64_t position = 0; position < output; ++position) all.push_back(coordinate(mode, position));
    return all;
  }
};

// Keys's kernel, at a distance of 0 to 2.
double cubic_weight(double distance, double coefficient) {
  const double d = distance, a = coefficient;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
}

struct Filter {
  bool is_cubic, antialias, excludes_outside;
  double cubic_coefficient;

  // The weight of each input element in the result at `coordinate`.
  std::map<int64_t, double> weights(const ResizedAxis& axis, double coordinate) const {
    const double stretch = antialias ? std::max(1.0, 1.0 / axis.scale) : 1, radius = (is_cubic ? 2 : 1) * stretch;
    std::map<int64_t, double> taps;
    double total = 0;
    for (int64_t at = std::llround(std::floor(coordinate - radius)) + 1; static_cast<double>(at) < coordinate + radius;
         ++at) {
      if (excludes_outside && (at < 0 || at >= axis.input)) continue;
      const double distance = std::abs(static_cast<double>(at) - coordinate) / stretch;
      const double weight = is_cubic ? cubic_weight(distance, cubic_coefficient) : 1 - distance;
      taps[std::clamp<int64_t>(at, 0, axis.input - 1)] += weight;
      total += weight;
    }
    for (auto& tap : taps) tap.second = total == 0 ? 0 : tap.second / total;
    return taps;
  }
};

// Upsample, and Resize before opset 11, have the scales as their second input.
bool is_early_form(const Lowering& op) { return op.opset() < 11; }

std::vector<ResizedAxis> read_axes(Lowering& op, Value& x, bool crops) {
  require(x.size() > 0, "its input {} is empty, and HTP has no empty tensors", x.shape());
  std::vector<ResizedAxis> all;
  for (int64_t axis = 0; axis < x.rank(); ++axis) all.push_back({x.dim(axis), op.output_shape().at(axis)});
  Axes axes = op.integers("axes", axis_range(0, x.rank()));
  for (int64_t& axis : axes) axis = normalized_axis(axis, x.rank());

  const size_t scales_input = is_early_form(op) ? 1 : 2;
  std::vector<double> scales = op.reals("scales");
  if (op.has_input(scales_input) && op.stored_input(scales_input).size() > 0) {
    scales = op.constant_input(scales_input, "scales").numbers();
  }
  const std::string policy = op.text("keep_aspect_ratio_policy", "stretch");
  if (scales.empty()) {
    Shape sizes = permuted(op.output_shape(), axes);
    if (policy == "stretch") x = provided_input_is(op, 3, sizes, x);
    if (policy != "stretch") sizes = op.constant_input(3, "sizes").integers();
    for (size_t i = 0; i < axes.size(); ++i) {
      scales.push_back(static_cast<double>(sizes.at(i)) / static_cast<double>(x.dim(axes[i])));
    }
    if (policy == "not_larger") std::ranges::fill(scales, std::ranges::min(scales));
    if (policy == "not_smaller") std::ranges::fill(scales, std::ranges::max(scales));
  }
  const std::vector<double> region = crops ? op.constant_input(1, "region").numbers() : std::vector<double>();
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = all[axes[i]];
    axis.scale = static_cast<float>(scales.at(i));
    require(axis.scale > 1e-6 && axis.scale < 1e6 && axis.output < 1 << 24, "it scales an axis by {}", axis.scale);
    if (!crops) continue;
    axis.start = static_cast<float>(region.at(i));
    axis.end = static_cast<float>(region.at(axes.size() + i));
    require(std::abs(axis.start) + std::abs(axis.end) < 1e6, "its region reaches from {} to {}", axis.start, axis.end);
  }
  return all;
}

Shape nearest_indices(const ResizedAxis& axis, const std::string& mode, const std::string& rounding) {
  Shape indices;
  for (const double x : axis.coordinates(mode)) {
    const bool rounds_up = rounding == "ceil" || (rounding.empty() && axis.scale < 1);
    const double nearest = rounding == "round_prefer_floor"  ? std::ceil(x - 0.5)
                           : rounding == "round_prefer_ceil" ? std::floor(x + 0.5)
                           : rounds_up                       ? std::ceil(x)
                                                             : std::floor(x);
    indices.push_back(std::clamp<int64_t>(std::llround(nearest), 0, axis.input - 1));
  }
  return indices;
}

// Whether only the height and width of float images change.
bool is_image_resize(Value x, const std::vector<ResizedAxis>& axes, const std::string& mode) {
  const auto is_kept = [&](const ResizedAxis& axis) { return axis.scale == 1 && mode != "tf_crop_and_resize"; };
  return is_float(x.type()) && (x.rank() == 3 || x.rank() == 4) && is_kept(axes[0]) && is_kept(axes[1]);
}

Value resize_image(OpType op_type, Value x, const std::vector<ResizedAxis>& axes, Params params) {
  const Shape shape = {x.dim(0), x.rank() == 4 ? axes[2].output : 1, axes.back().output, x.dim(1)};
  return from_image(x.builder().emit(op_type, {to_image(x)}, {x.type(), shape}, std::move(params)), x.rank());
}

Value resize_nearest(Value x, const std::vector<ResizedAxis>& axes, const std::string& mode,
                     const std::string& rounding) {
  const auto only_repeats = [&](const ResizedAxis& axis) {
    Shape repeated = axis_range(0, axis.output);
    for (int64_t& index : repeated) index = index * axis.input / axis.output;
    // HTP rounds the ratio, which moves no index unless a coordinate is whole, or nearly so on a long axis.
    constexpr int64_t kLongestUneven = 128;
    const bool is_never_whole =
        std::gcd(axis.input, axis.output) == 1 && axis.input < axis.output && axis.output <= kLongestUneven;
    return (is_never_whole || axis.output % axis.input == 0) && nearest_indices(axis, mode, rounding) == repeated;
  };
  if (is_image_resize(x, axes, mode) && std::ranges::all_of(axes, only_repeats)) {
    return resize_image(OpType::ResizeNearestNeighbor, x, axes,
                        {{"align_corners", false}, {"half_pixel_centers", false}});
  }
  // Whole pixels move far faster than single numbers.
  if (is_image_resize(x, axes, mode)) {
    Value image = channels_last(x);
    for (int64_t axis = 2; axis < x.rank(); ++axis)
      image = gather(image, axis - 1, nearest_indices(axes[axis], mode, rounding));
    return channels_first(image);
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = gather(x, axis, nearest_indices(axes[axis], mode, rounding));
  return x;
}

// ResizeBilinear's parameters, if it samples the axes where `mode` does. It knows only sizes, and no scales.
std::optional<Params> bilinear_params(const std::vector<ResizedAxis>& axes, const std::string& mode) {
  for (const std::string own : {"half_pixel", "asymmetric", "align_corners"}) {
    const auto agrees = [&](const ResizedAxis& axis) {
      const ResizedAxis by_sizes{axis.input, axis.output,
                                 static_cast<float>(axis.output) / static_cast<float>(axis.input)};
      return std::ranges::equal(axis.coordinates(mode), by_sizes.coordinates(own),
                                [](double a, double b) { return std::abs(a - b) < 1e-4; });
    };
    if (std::ranges::all_of(axes, agrees)) {
      return Params{
          {"align_corners", own == "align_corners"}, {"half_pixel_centers", own == "half_pixel"}, {"antialias", false}};
    }
  }
  return std::nullopt;
}

Value along(Value x, int64_t axis, const std::vector<double>& numbers) {
  Shape shape(x.rank() - axis, 1);
  shape[0] = std::ssize(numbers);
  return x.builder().constant(Constant::of({x.type(), shape}, numbers));
}

Value resample(Value x, int64_t axis, const std::vector<std::map<int64_t, double>>& weights) {
  constexpr int64_t kLargestMatrix = 1 << 20;
  const int64_t from = x.dim(axis), to = std::ssize(weights);
  if (from * to <= kLargestMatrix) {
    std::vector<double> matrix(from * to);
    for (int64_t position = 0; position < to; ++position) {
      for (const auto& [source, weight] : weights[position]) matrix[source * to + position] = weight;
    }
    const Value factors = x.builder().constant(Constant::of({x.type(), {from, to}}, matrix));
    return move_axis(matmul(move_axis(x, axis, x.rank() - 1), factors), x.rank() - 1, axis);
  }
  std::vector<Shape> sources;
  std::vector<std::vector<double>> factors;
  for (int64_t position = 0; position < to; ++position) {
    sources.resize(std::max(sources.size(), weights[position].size()), Shape(to));
    factors.resize(sources.size(), std::vector<double>(to));
    for (size_t tap = 0; const auto& [source, weight] : weights[position]) {
      sources[tap][position] = source;
      factors[tap++][position] = weight;
    }
  }
  const auto term = [&](size_t tap) { return gather(x, axis, sources.at(tap)) * along(x, axis, factors[tap]); };
  Value sum = term(0);
  for (size_t tap = 1; tap < sources.size(); ++tap) sum = sum + term(tap);
  return sum;
}

Value resize_filtered(Value x, const std::vector<ResizedAxis>& axes, const std::string& mode, const Filter& filter) {
  require(is_float(x.type()), "it interpolates integers, and FP16 could round them the other way");
  if (is_image_resize(x, axes, mode) && !filter.is_cubic && !filter.antialias) {
    if (const std::optional<Params> params = bilinear_params(axes, mode)) {
      return resize_image(OpType::ResizeBilinear, x, axes, *params);
    }
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axes[axis].scale == 1 && axes[axis].start == 0 && axes[axis].end == 1) continue;
    std::vector<std::map<int64_t, double>> weights;
    for (const double at : axes[axis].coordinates(mode)) weights.push_back(filter.weights(axes[axis], at));
    x = resample(x, axis, weights);
  }
  return x;
}

Value fill_outside(Value y, const std::vector<ResizedAxis>& axes, const std::string& mode, double fill) {
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    std::vector<double> is_outside = axes[axis].coordinates(mode);
    for (double& at : is_outside) at = at < 0 || at > static_cast<double>(axes[axis].input - 1) ? 1 : 0;
    if (std::ranges::max(is_outside) == 0) continue;
    y = select(convert(along(y, axis, is_outside), ElementType::boolean), scalar(y, fill), y);
  }
  return y;
}

void lower_resize(Lowering& op) {
  Value x = op.input(0);
  require(x.size() > 0 && element_count(op.output_shape()) > 0, "it resizes to or from an empty tensor");
  const std::string mode = op.text("coordinate_transformation_mode", is_early_form(op) ? "asymmetric" : "half_pixel");
  const std::string method = op.text("mode", "nearest");
  const std::string rounding = op.text("nearest_mode", is_early_form(op) ? "" : "round_prefer_floor");
  const Filter filter{method == "cubic", op.flag("antialias"), op.flag("exclude_outside"),
                      op.real("cubic_coeff_a", -0.75)};
  const double fill = op.real("extrapolation_value", 0);
  const bool crops = mode == "tf_crop_and_resize";
  const std::vector<ResizedAxis> axes = read_axes(op, x, crops);
  // The CPU copies such an input, whatever the scales.
  if (x.shape() == op.output_shape() && !crops) return op.output(0, x);
  const auto resized = [&](Value from, const std::vector<ResizedAxis>& own) {
    return method == "nearest" ? resize_nearest(from, own, mode, rounding) : resize_filtered(from, own, mode, filter);
  };
  const bool has_channels_last = x.rank() == 4 && axes[1].scale != 1 && axes[3].scale == 1;
  const Value y = has_channels_last ? move_axis(resized(move_axis(x, 3, 1), {axes[0], axes[3], axes[1], axes[2]}), 1, 3)
                                    : resized(x, axes);
  op.output(0, crops ? fill_outside(y, axes, mode, fill) : y);
}

}  // namespace

Operators resize_operators() {
  constexpr const char* kLimit = "Scales and region must be constant. Integers only with `nearest`.";
  return {
      {"Resize", lower_resize, kLimit},
      {"Upsample", lower_resize, kLimit},
  };
}

}  // namespace hexglass
