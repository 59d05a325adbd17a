// Quantised convolutions and matrix products. Each sums products of integers, and multiplies the sum by a factor: the
// input's scale times the weights', over the result's.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/weights.h"
#include "lower/quantized_ops.h"
#include "program/channel_weights.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

constexpr int64_t kMiddle16 = 32768;
// With a factor this large, any sum but zero already reaches an end of an 8-bit result.
constexpr double kLargestFactor = 255;
// HTP adds the result's zero point to the sums, which overflows with a smaller factor and 8-bit weights.
constexpr double kSmallestFactor = 0x1p-22;
// With room for with_short_factor().
constexpr double kLargestBiasUnits = 0.999 * INT32_MAX;

// The bias in units of the sum, not yet rounded.
std::vector<double> bias_units(Value bias, Value x, Value weights) {
  require(bias.constant().has_value(), "its bias is not constant");
  const std::vector<float>& scales = weights.encoding().value().scales;
  std::vector<double> units = bias.constant()->numbers();
  for (size_t i = 0; i < units.size(); ++i) units[i] /= scales[i % scales.size()] * x.encoding().value().scales[0];
  return units;
}

class QuantizedProduct {
 public:
  QuantizedProduct(const Op& op, const std::vector<Value>& inputs, const TensorType& wanted, Arithmetic chip)
      : op_(op),
        builder_(inputs[0].builder()),
        chip_(chip),
        x_(as_activation(inputs[0])),
        weights_(inputs[1]),
        bias_(inputs.size() > 2 ? std::optional(inputs[2]) : std::nullopt),
        axis_(weight_axis(op, weights_.rank()).value()),
        stored_(weights_.constant() ? weights_.constant()->stored_form() : nullptr),
        wanted_(wanted) {
    if (stored_ == nullptr) weights_ = as_activation(weights_);
    weight_size_ = element_size(stored_ != nullptr ? stored_->stored.type() : weights_.type());
    require(weight_size_ <= 2, "its weights have more than 16 bits");
    // All activations of an op have one width: the greatest.
    const size_t size = std::max({element_size(x_.type()), element_size(wanted.type), weight_size_});
    x_ = requantized(x_, as_unsigned(x_.tensor(), size));
    result_ = as_unsigned(wanted, size);
  }

  Value emit() && {
    const std::optional<Value> own = own_weights();
    const std::string objection = own ? objection_to(*own) : "HTP has no quantised form of its weights";
    if (objection.empty()) return requantized(product(*own, bias_, result_), wanted_);
    if (stored_ != nullptr) return requantized(with_rounded_weights(objection), wanted_);
    require(!own && !chip_.has_float, "{}", objection);
    return requantized(with_weights_in_bytes(), wanted_);
  }

 private:
  bool has_16_bits() const { return result_.type == ElementType::uint16; }
  double factor(double weight_scale) const { return step_of(x_.tensor()) * weight_scale / step_of(result_); }

  bool would_clip_input(Value weights) const {
    const RealRange input = real_range(x_.tensor()), output = real_range(result_);
    return op_.type == OpType::DepthWiseConv2d && weights.size() == weights.dim(-1) &&
           weights.encoding().value().axis < 0 && (input.low < output.low || input.high > output.high);
  }

  // HTP cuts such a kernel into pieces. A long stride shortens it first.
  bool has_long_kernel() const {
    constexpr int64_t kLongest = 8, kLongStride = 4;
    if (!op_.params.contains("stride")) return false;
    const Shape strides = op_.integers("stride");
    const Shape dilations = op_.params.contains("dilation") ? op_.integers("dilation") : Shape(strides.size(), 1);
    for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
      const int64_t reach = (weights_.dim(axis) - 1) * dilations[axis] + 1;
      if (reach > kLongest * (strides[axis] < kLongStride ? 1 : strides[axis])) return true;
    }
    return false;
  }

  bool is_dilated() const { return op_.params.contains("dilation") && std::ranges::max(op_.integers("dilation")) > 1; }

  // The nearest scale for the weights that gives a factor of 11 significant bits.
  double with_short_factor(double scale) const {
    const int exponent = std::ilogb(factor(scale)) - 10;
    return std::ldexp(std::nearbyint(std::ldexp(factor(scale), -exponent)), exponent) / factor(1);
  }

  // The weights with the very numbers that the model gives, if HTP takes them so.
  std::optional<Value> own_weights() const {
    if (stored_ != nullptr && (stored_->scales.size() > 1 || stored_->bits != 0))
      return stored_channel_weights(weights_, axis_);
    const Value weights = as_activation(weights_);
    if (!has_16_bits()) return weights;
    if (weight_size_ == 1 && !weights.constant() && weights.encoding().value().zero_point() == 128 &&
        !chip_.is_before_v73)
      return weights;
    if (weight_size_ == 1 && weights.constant() &&
        (weights.encoding().value().zero_point() == 128 || !builder_.guard("clipped_weights"))) {
      return weights;
    }
    if (!chip_.is_before_v73) return symmetric_16(weights);
    if (weight_size_ == 2 || weights.encoding().value().zero_point() != 128) return std::nullopt;
    return requantized(weights, {ElementType::int8, {}, Encoding::of(step_of(weights.tensor()), 0)});
  }

  // How many steps a 16-bit result may be off. Calibration gives a few for two activations, and up to about a hundred
  // for weights beside an input with outliers. More means that the operands use little of their range.
  double tolerance() const {
    if (wanted_.type == ElementType::uint8) return 256;
    if (weight_size_ == 2 && (chip_.has_float || !weights_.constant())) return 16;
    // Over few terms, that rounding is far more than what the input's own amounts to.
    const bool is_shallow = weights_.size() / weights_.dim(axis_) < 128;
    return !chip_.has_float ? 256 : is_shallow ? 16 : 128;
  }

  // Why the product with these weights would be wrong; empty if it would not.
  std::string objection_to(Value weights) const {
    const auto [smallest, largest] = std::ranges::minmax(weights.encoding().value().scales);
    const bool is_wide = element_size(weights.type()) == 2;
    if (would_clip_input(weights) && builder_.guard("depthwise_one_tap"))
      return "HTP's depthwise convolution of one tap would clip its input to the range of its result";
    if (factor(smallest) < kSmallestFactor / (is_wide ? 256 : 1) && builder_.guard("product_tiny_factor"))
      return fmt::format("HTP is wrong where a step of the sums is only {:.3g} of the result's", factor(smallest));
    if (is_wide && has_long_kernel() && builder_.guard("long_16_bit_kernel"))
      return "HTP is wrong for 16-bit weights that reach over more than 8 places";
    if (is_wide && is_dilated() && builder_.guard("dilated_16_bit_kernel"))
      return "HTP keeps only 8 bits of the 16-bit weights of a dilated convolution";
    // The low bits of the sums are dropped.
    const double steps = factor(largest) * (is_wide ? 0x1.8p16 : 0x1p8);
    // Quantisers give a channel of zeros the scale 1, for which a finer one loses nothing.
    const bool has_dead_channel = largest == 1 && smallest < 0x1p-6;
    if (has_16_bits() && steps > (has_dead_channel ? 4 : tolerance()) && builder_.guard("rounded_16_bit_sums"))
      return fmt::format("HTP would round its sums to {:.0f} steps of its result", steps);
    if (chip_.is_before_v73 && weights.encoding()->axis >= 0 && factor(largest) > 2 &&
        builder_.guard("product_zero_point"))
      return fmt::format("HTP would round its result's zero point to a multiple of {:.0f}", factor(largest));
    if (!bias_) return {};
    const std::vector<double> units = bias_units(*bias_, x_, weights);
    const std::vector<float>& scales = weights.encoding()->scales;
    for (size_t i = 0; i < units.size(); ++i) {
      // Less what float32 did to a whole number.
      const double rounding = std::abs(units[i] - std::nearbyint(units[i])) - std::abs(units[i]) * 1e-6;
      if (!(std::abs(units[i]) < kLargestBiasUnits) || rounding * factor(scales[i % scales.size()]) > 1)
        return "its bias is no 32-bit multiple of the scale of its input times that of its weights";
    }
    return {};
  }

  // The channels of a transposed convolution's weights are those of one group. These have all, with zeros between
  // groups.
  static Value ungrouped(Value weights, int64_t groups) {
    require(weights.size() * groups <= 1 << 24, "HTP takes no scale for each channel of its {} groups", groups);
    const int64_t depth = weights.dim(2), width = weights.dim(3);
    const std::vector<double> numbers = weights.constant().value().numbers();
    std::vector<double> spread(numbers.size() * groups);
    for (int64_t row = 0; row < weights.size() / width; ++row) {
      const int64_t group = row % depth / (depth / groups);
      std::copy_n(numbers.begin() + row * width, width, spread.begin() + (row * groups + group) * width);
    }
    const Encoding& own = weights.encoding().value();
    Encoding encoding{{}, std::vector<int32_t>(width * groups), own.axis};
    for (int64_t channel = 0; channel < width * groups; ++channel)
      encoding.scales.push_back(own.scales[channel % width]);
    const Shape shape = {weights.dim(0), weights.dim(1), depth, width * groups};
    return weights.builder().constant(Constant::of({weights.type(), shape}, spread), encoding);
  }

  Value product(Value weights, const std::optional<Value>& bias, const TensorType& result) const {
    Params params = op_.params;
    const uint32_t groups = op_.type == OpType::TransposeConv2d ? std::get<uint32_t>(params.at("group")) : 1;
    if (groups > 1 && weights.encoding().value().axis >= 0 && builder_.guard("grouped_channel_scales")) {
      weights = ungrouped(weights, groups);
      params["group"] = 1U;
    }
    const bool has_one_scale = weights.encoding().value().axis < 0;
    if (chip_.is_before_v73 && has_16_bits() && weights.constant() && builder_.guard("product_zero_point")) {
      Encoding encoding = *weights.encoding();
      for (float& scale : encoding.scales) scale = static_cast<float>(with_short_factor(scale));
      weights = builder_.constant(*weights.constant(), encoding);
    }
    std::vector<Value> inputs = {x_, weights};
    if (bias) inputs.push_back(stored_bias(*bias, x_, weights));
    // A 16-bit product rounds its bias down to a multiple of 256, and its sums too. Later chips round the bias well.
    if (bias && chip_.is_before_v73 && has_16_bits() && builder_.guard("bias_rounded_down"))
      inputs[2] = builder_.constant(inputs[2].constant()->mapped(ElementType::int32, 1, 256), inputs[2].encoding());
    const double largest = std::ranges::max(weights.encoding()->scales);
    const double bound = has_one_scale && chip_.is_before_v73 ? 2.01 : kLargestFactor;
    if (has_16_bits() || factor(largest) <= bound || !builder_.guard("product_large_factor"))
      return builder_.emit(op_.type, inputs, result, params);
    if (has_one_scale) {
      // The sum itself. Its 127 steps either way reach past the ends of the result.
      const TensorType sums{result.type, result.shape, Encoding::of(step_of(x_.tensor()) * largest, 128)};
      return requantized(builder_.emit(op_.type, inputs, sums, params), result);
    }
    Encoding bounded = *weights.encoding();
    for (float& scale : bounded.scales) scale = std::min(scale, static_cast<float>(kLargestFactor / factor(1)));
    inputs[1] = builder_.constant(weights.constant().value(), bounded);
    return builder_.emit(op_.type, inputs, result, params);
  }

  // Channels get the scales that suit HTP, which often changes no weight. A chip without floats has no better way if
  // it does, so there a second product makes up for a loss that 16 bits would show.
  Value with_rounded_weights(const std::string& objection) const {
    constexpr double kNoLoss = 1e-6;
    // Twice, for a result with twice the range.
    const std::vector<double> least(weights_.dim(axis_), 2 * kSmallestFactor / factor(1));
    std::vector<double> least_with_bias = least;
    if (bias_ && bias_->constant()) {
      const std::vector<double> biases = bias_->constant()->numbers();
      for (size_t i = 0; i < least.size(); ++i)
        least_with_bias[i] = std::max(least[i], std::abs(biases.at(i)) / step_of(x_.tensor()) * 0x1p-30);
    }
    const RoundedWeights first = rounded_channel_weights(weights_, axis_, least_with_bias);
    require(first.loss <= kNoLoss || !chip_.has_float, "{}", objection);
    require_right(first.weights);
    if (!has_16_bits() || first.loss <= kNoLoss) return product(first.weights, bias_, result_);
    return sum_of_products(first.weights, rounded_channel_weights(first.rest, axis_, least).weights);
  }

  // A second operand that arrives at run time, as a high and a low byte.
  Value with_weights_in_bytes() const {
    const Value whole = requantized(weights_, as_unsigned(weights_.tensor(), 2));
    const double step = with_short_factor(real_range(whole.tensor()).largest_size() / INT8_MAX);
    const Value high = requantized(whole, {ElementType::int8, {}, Encoding::of(step, 0)});
    require_right(high);
    const Value rest =
        builder_.emit(OpType::ElementWiseSubtract, {whole, requantized(high, as_unsigned(high.tensor(), 2))},
                      {ElementType::uint16, whole.shape(), Encoding::of(step / 256, kMiddle16)});
    return sum_of_products(high, requantized(rest, {ElementType::int8, {}, Encoding::of(step / 128, 0)}));
  }

  void require_right(Value weights) const {
    const std::string objection = objection_to(weights);
    require(objection.empty(), "{}", objection);
  }

  Value sum_of_products(Value high, Value low) const {
    // The first may pass the ends of the result by as much as the second takes back.
    const int64_t zero_point = result_.encoding.value().zero_point();
    const TensorType wide{result_.type, result_.shape,
                          Encoding::of(2 * step_of(result_), (zero_point + kMiddle16) / 2)};
    const TensorType centred{result_.type, result_.shape, Encoding::of(step_of(result_), kMiddle16)};
    return builder_.emit(OpType::ElementWiseAdd, {product(high, bias_, wide), product(low, std::nullopt, centred)},
                         result_);
  }

  const Op& op_;
  Builder& builder_;
  Arithmetic chip_;
  Value x_, weights_;
  std::optional<Value> bias_;
  int64_t axis_;
  // Set for constant weights that the model holds quantised.
  const QuantizedWeights* stored_;
  size_t weight_size_ = 0;
  const TensorType& wanted_;
  // `wanted_` at the width in which the op computes.
  TensorType result_;
};

}  // namespace

Value symmetric_16(Value weights) {
  const TensorType own = as_unsigned(weights.tensor());
  const auto centred = [&](double step) {
    return requantized(weights, {ElementType::uint16, {}, Encoding::of(step, kMiddle16)});
  };
  if (element_size(own.type) == 1) return centred(step_of(own) / 128);
  const auto zero_point = static_cast<double>(weights.encoding().value().zero_point());
  double low = real_range(own).low / step_of(own), high = real_range(own).high / step_of(own);
  if (weights.constant()) {
    const auto [least, most] = std::ranges::minmax(weights.constant()->numbers());
    low = std::min(least - zero_point, -1.0);
    high = std::max(most - zero_point, 0.0);
  }
  // The finer the steps of the weights, the less HTP's rounding of the sums matters.
  const double room = std::min(INT16_MIN / std::min(low, -1.0), INT16_MAX / std::max(high, 1.0));
  return centred(step_of(own) / (room < 1 ? room : std::floor(room)));
}

Value stored_bias(Value bias, Value x, Value weights) {
  std::vector<double> units = bias_units(bias, x, weights);
  for (double& number : units) {
    number = std::nearbyint(number);
    require(std::abs(number) < INT32_MAX, "its bias does not fit 32 bits at the scale of its input times its weights");
  }
  const Encoding& own = weights.encoding().value();
  Encoding encoding{own.scales, std::vector<int32_t>(own.scales.size()), own.axis < 0 ? -1 : 0};
  for (float& scale : encoding.scales) scale *= x.encoding().value().scales[0];
  return bias.builder().constant(Constant::of({ElementType::int32, bias.shape()}, units), encoding);
}

Value quantized_product(const Op& op, const std::vector<Value>& inputs, const TensorType& wanted, Arithmetic chip) {
  require(op.type != OpType::TransposeConv3d, "HTP has no quantised {} that is right", op.type);
  return QuantizedProduct(op, inputs, wanted, chip).emit();
}

}  // namespace hexglass
