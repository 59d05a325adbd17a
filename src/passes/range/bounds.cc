#include "passes/range/bounds.h"

#include <algorithm>

#include "program/requantize.h"

namespace hexglass {
namespace {

// Products of numbers this large are hardly ever proved, and reading their weights would only take time.
constexpr double kLargestWorthProving = kLargestHalf / 2;
constexpr int64_t kMostWeightsRead = 1 << 24;
// A factor at or below this makes a mask, where the readers tolerate one.
constexpr double kMaskFactor = -100;

Bound within(double size) { return {-size, size}; }

Bound within_each(std::vector<float> sizes) {
  const bool has_nan = std::ranges::any_of(sizes, [](float size) { return std::isnan(size); });
  if (has_nan) return {};
  const double largest = std::ranges::max(sizes);
  return {-largest, largest, std::make_shared<RowBound>(RowBound{std::move(sizes)})};
}

Bound hull(const Bound& a, const Bound& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), nullptr, a.holds_mask || b.holds_mask};
}

// Zero times an unknown number is zero.
double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

Bound product_of(const Bound& a, const Bound& b) {
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, nullptr, a.holds_mask || b.holds_mask};
}

double smallest_size(const Bound& x) { return std::max({x.low, -x.high, 0.0}); }

std::vector<float> as_floats(const Constant& constant) {
  const std::vector<double> numbers = constant.numbers();
  return {numbers.begin(), numbers.end()};
}

// The bound of one op's results.
class ResultBound {
 public:
  ResultBound(const Program& program, const Bounds& bounds, const Op& op, bool tolerates_masks)
      : program_(program), bounds_(bounds), op_(op), tolerates_masks_(tolerates_masks) {}

  Bound get() const {
    if (has_trait(op_.type, kHasWeights)) return of_product();
    if (has_trait(op_.type, kNormalises)) return of_norm();
    if (has_trait(op_.type, kAverages)) return hull(in(0), op_.type == OpType::PoolAvg2d ? within(0) : in(0));
    if (has_trait(op_.type, kPicksFromFirst) || is_one_of(op_.type, {OpType::Cast, OpType::Dequantize, OpType::TopK}))
      return of_picked();
    return of_arithmetic();
  }

 private:
  const Tensor& tensor(size_t index) const { return program_.tensors[op_.inputs.at(index)]; }
  const Tensor& result() const { return program_.tensors[op_.outputs[0]]; }
  const Bound& in(size_t index) const { return bounds_.of(op_.inputs.at(index)); }
  double real(const char* param) const { return std::get<float>(op_.params.at(param)); }
  static int64_t width_of(const Tensor& tensor) { return tensor.shape.empty() ? 1 : tensor.shape.back(); }

  // The largest size at each of `width` places of the last axis.
  std::vector<float> sizes_along_row(size_t index, int64_t width) const {
    const Tensor& x = tensor(index);
    const bool is_row = x.constant && x.constant->size() == width && width_of(x) == width;
    std::vector<float> sizes(width, static_cast<float>(in(index).largest()));
    if (is_row && !in(index).holds_mask) {
      std::ranges::transform(as_floats(*x.constant), sizes.begin(), [](float number) { return std::abs(number); });
    } else if (const RowBound* row = in(index).row.get(); row != nullptr && std::ssize(row->scales) == width) {
      for (int64_t i = 0; i < width; ++i)
        sizes[i] =
            row->radius > 0 ? std::abs(row->scales[i]) * row->radius + std::abs(row->offsets[i]) : row->scales[i];
    }
    return sizes;
  }

  // `whole`, made tighter by combining the operands' rows.
  template <typename Combine>
  Bound with_rows(Bound whole, Combine combine) const {
    if (!in(0).row && !in(1).row) return whole;
    std::vector<float> sizes = sizes_along_row(0, width_of(result()));
    std::ranges::transform(sizes, sizes_along_row(1, width_of(result())), sizes.begin(), combine);
    const Bound rows = within_each(std::move(sizes));
    return {std::max(whole.low, rows.low), std::min(whole.high, rows.high), rows.row, whole.holds_mask};
  }

  Bound of_picked() const {
    Bound bound = in(0);
    const bool keeps_rows =
        width_of(tensor(0)) == width_of(result()) &&
        (is_one_of(op_.type, {OpType::Reshape, OpType::Cast}) ||
         (op_.type == OpType::Transpose && op_.integers("perm").back() + 1 == std::ssize(result().shape)));
    if (!keeps_rows) bound = hull(bound, bound);
    bound.maxima_of = op_.type == OpType::ReduceMax ? std::optional(op_.inputs[0]) : std::nullopt;
    return bound;
  }

  Bound of_norm() const {
    if (op_.type == OpType::L2Norm) return within(1);
    const bool is_of_rows = is_one_of(op_.type, {OpType::LayerNorm, OpType::RmsNorm});
    const int64_t count = is_of_rows ? width_of(tensor(0)) : element_count(tensor(0).shape);
    const double radius = std::sqrt(static_cast<double>(count));
    const bool has_bias = op_.inputs.size() > 2;
    Bound bound = within(times(radius, in(1).largest()) + (has_bias ? in(2).largest() : 0));
    if (is_of_rows && has_bias && tensor(1).constant && tensor(2).constant) {
      bound.row = std::make_shared<RowBound>(
          RowBound{as_floats(*tensor(1).constant), as_floats(*tensor(2).constant), static_cast<float>(radius)});
    }
    return bound;
  }

  Bound of_product() const {
    const Tensor& weights = tensor(1);
    const int64_t channels = width_of(result()), width = width_of(tensor(0));
    const double bias = op_.inputs.size() > 2 ? in(2).largest() : 0;
    if (op_.type == OpType::MatMul) {
      const bool is_turned = std::get<bool>(op_.params.at("transpose_in0"));
      const int64_t depth = is_turned ? tensor(0).shape.end()[-2] : width;
      const double left = in(0).holds_shares && !is_turned ? 1 : in(0).largest() * static_cast<double>(depth);
      return within(times(left, in(1).largest()) + bias);
    }
    if (!(in(0).largest() < kLargestWorthProving * static_cast<double>(in(0).row ? 1 << 10 : 1))) return {};
    const int64_t count = element_count(weights.shape);
    if (!weights.constant || weights.encoding)
      return within(times(in(0).largest(), in(1).largest()) *
                        (static_cast<double>(count) / static_cast<double>(channels)) +
                    bias);
    if (count > kMostWeightsRead) return {};

    const bool is_dense = op_.type == OpType::FullyConnected;
    const bool reads_whole_rows =
        weights.shape.end()[is_dense ? -1 : -2] == width && op_.type != OpType::DepthWiseConv2d;
    RowBound row{{static_cast<float>(in(0).largest())}};
    // A convolution's padding lies outside the ball.
    if (reads_whole_rows)
      row = in(0).row && count == width * channels ? *in(0).row : RowBound{sizes_along_row(0, width)};
    std::vector<float> sizes = largest_products(*weights.constant, channels, !is_dense, row);
    if (op_.inputs.size() > 2) std::ranges::transform(sizes, sizes_along_row(2, channels), sizes.begin(), std::plus());
    return within_each(std::move(sizes));
  }

  Bound of_multiplication() const {
    for (const size_t index : {0, 1}) {
      const double number = tensor(index).constant ? tensor(index).constant->scalar().value_or(0) : 0;
      if (tolerates_masks_ && number <= kMaskFactor) return {.low = 0, .high = 0, .holds_mask = true};
    }
    Bound bound = with_rows(product_of(in(0), in(1)), std::multiplies());
    if (op_.inputs[0] == op_.inputs[1]) bound.low = smallest_size(in(0)) * smallest_size(in(0));
    return bound;
  }

  // For a function whose size never exceeds its operand's.
  Bound shrunk(double low) const {
    const auto row = in(0).row ? std::make_shared<RowBound>(RowBound{sizes_along_row(0, width_of(result()))}) : nullptr;
    return {std::min(0.0, low), std::max(0.0, in(0).high), row};
  }

  Bound of_arithmetic() const {
    const Bound& x = in(0);
    switch (op_.type) {
      case OpType::ElementWiseAdd:
        return with_rows({x.low + in(1).low, x.high + in(1).high, nullptr, x.holds_mask || in(1).holds_mask},
                         std::plus());
      case OpType::ElementWiseSubtract:
        if (in(1).maxima_of == op_.inputs[0]) return {x.low - x.high, 0, nullptr, x.holds_mask};
        return with_rows({x.low - in(1).high, x.high - in(1).low, nullptr, x.holds_mask}, std::plus());
      case OpType::ElementWiseMultiply: return of_multiplication();
      case OpType::ElementWiseDivide: {
        const Bound& divisor = in(1);
        return smallest_size(divisor) > 0 ? product_of(x, {1 / divisor.high, 1 / divisor.low}) : Bound();
      }
      case OpType::ElementWiseMaximum:
        return {std::max(x.low, in(1).low), std::max(x.high, in(1).high), nullptr, hull(x, in(1)).holds_mask};
      case OpType::ElementWiseMinimum:
        return {std::min(x.low, in(1).low), std::min(x.high, in(1).high), nullptr, hull(x, in(1)).holds_mask};
      case OpType::ElementWiseSelect: return hull(in(1), in(2));
      case OpType::Concat: {
        Bound all = hull(x, x);
        for (size_t index = 1; index < op_.inputs.size(); ++index) all = hull(all, in(index));
        return all;
      }
      case OpType::Pad:
      case OpType::ResizeNearestNeighbor:
      case OpType::GridSample:
      case OpType::RoiAlign: return hull(x, within(0));
      case OpType::ScatterElements:
      case OpType::ScatterNd: {
        const auto reduction = op_.params.find("reduction");
        const bool replaces = reduction == op_.params.end() || std::get<uint32_t>(reduction->second) == 0;
        return replaces ? hull(x, in(2)) : Bound();
      }
      case OpType::ReluMinMax: {
        const double low = real("min_value"), high = real("max_value");
        // A bound at the end of FP16's range stands for none.
        const double from = low > -kLargestHalf ? low : -INFINITY, to = high < kLargestHalf ? high : INFINITY;
        return {x.holds_mask && std::isfinite(from) ? from : std::clamp(x.low, from, to), std::clamp(x.high, from, to),
                nullptr, x.holds_mask && std::isinf(from)};
      }
      case OpType::Relu: return shrunk(0);
      case OpType::Gelu: return shrunk(-0.2);
      case OpType::HardSwish: return shrunk(-0.4);
      case OpType::Elu: return {-std::abs(real("alpha")), std::max({x.high, 0.0, -real("alpha")})};
      case OpType::Prelu: return hull(x, product_of({std::min(x.low, 0.0), 0}, in(1)));
      case OpType::ElementWiseAbs: return {smallest_size(x), x.largest()};
      case OpType::ElementWiseNeg: return {-x.high, -x.low};
      case OpType::ElementWiseFloor:
      case OpType::ElementWiseCeil:
      case OpType::ElementWiseRound: return {std::floor(x.low), std::ceil(x.high)};
      case OpType::Softmax: return {.low = 0, .high = 1, .holds_shares = true};
      case OpType::Sigmoid: return {0, 1};
      case OpType::Tanh:
      case OpType::ElementWiseSin:
      case OpType::ElementWiseCos:
      case OpType::ElementWiseSign: return within(1);
      case OpType::ElementWiseAtan: return within(2);
      case OpType::ElementWiseExp: return {x.holds_mask ? 0 : std::exp(x.low), std::exp(x.high)};
      case OpType::ElementWiseLog: return within(-std::log(kSmallestHalf));
      case OpType::ElementWiseSquareRoot:
        return {std::sqrt(std::max(x.low, 0.0)), std::sqrt(std::clamp(x.high, 0.0, kLargestHalf))};
      case OpType::ElementWiseRsqrt: return {0, 1 / std::sqrt(std::max(x.low, kSmallestHalf))};
      case OpType::ReduceSum: {
        const auto count =
            static_cast<double>(element_count(tensor(0).shape)) / static_cast<double>(element_count(result().shape));
        return {x.low * count, x.high * count};
      }
      case OpType::RotaryEmbedding: return within(times(x.largest(), in(1).largest() + in(2).largest()));
      default: return {};
    }
  }

  const Program& program_;
  const Bounds& bounds_;
  const Op& op_;
  bool tolerates_masks_;
};

Bound bound_of_type(const Tensor& tensor) {
  if (tensor.encoding && tensor.encoding->scales.size() == 1) return {real_range(tensor).low, real_range(tensor).high};
  if (tensor.type == ElementType::boolean) return {0, 1};
  return {};
}

}  // namespace

Bounds::Bounds(const Program& program, const std::vector<bool>& tolerates_masks)
    : program_(program), tolerates_masks_(tolerates_masks), known_(program.tensors.size()) {
  for (const Port& input : program.inputs) {
    if (is_float(program.tensors[input.tensor].type)) known_[input.tensor] = within(kLargestHalf);
  }
  for (const Op& op : program.ops) {
    if (!is_float(program.tensors[op.outputs[0]].type) || op.inputs.empty()) continue;
    Bound bound = ResultBound(program, *this, op, tolerates_masks[op.outputs[0]]).get();
    if (std::isnan(bound.low) || std::isnan(bound.high)) bound = {.holds_mask = bound.holds_mask};
    for (const TensorId output : op.outputs) {
      if (is_float(program.tensors[output].type)) known_[output] = bound;
    }
  }
}

const Bound& Bounds::of(TensorId id) const {
  std::optional<Bound>& known = known_[id];
  if (known) return *known;
  const Tensor& tensor = program_.tensors[id];
  if (!tensor.constant || tensor.encoding) return known.emplace(bound_of_type(tensor));
  WeightSizes sizes = sizes_of(*tensor.constant);
  const bool is_mask = tolerates_masks_[id] && sizes.low <= -kLargestHalf;
  if (is_mask) sizes = sizes_of(*tensor.constant, /*skips_masks=*/true);
  return known.emplace(Bound{sizes.low, sizes.high, nullptr, is_mask});
}

}  // namespace hexglass
