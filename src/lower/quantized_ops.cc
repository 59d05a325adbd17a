// HTP's quantised kernels are right for the encodings that calibration usually gives. For others, an op computes in an
// encoding that suits it, and a Convert does the rest.
#include "lower/quantized_ops.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "program/movement.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

constexpr uint32_t kHardSigmoidOperation = 2, kTanhOperation = 8;

bool is_hard_sigmoid(const Op& op) {
  return op.type == OpType::ElementWiseNeuron && std::get<uint32_t>(op.params.at("operation")) == kHardSigmoidOperation;
}

// One op on its way to HTP.
class QuantizedOp {
 public:
  QuantizedOp(const Op& op, std::vector<Value> inputs, const TensorType& wanted, Arithmetic chip)
      : op_(op),
        builder_(inputs[0].builder()),
        chip_(chip),
        inputs_(std::move(inputs)),
        wanted_(wanted),
        result_(wanted) {}

  Value emit() && {
    // A norm's gain and bias are weights, and so are constant slopes, which do not always compile in 16 bits.
    const bool has_weights = op_.type == OpType::LayerNorm || (op_.type == OpType::Prelu && inputs_[1].constant());
    const std::span activations = std::span(inputs_).first(has_weights ? 1 : inputs_.size());
    // All activations of an op have one width: the greatest.
    size_t size = element_size(wanted_.type);
    for (Value& x : std::span(inputs_).first(op_.type == OpType::LayerNorm ? 2 : inputs_.size())) {
      x = as_activation(x);
      if (x.encoding()) size = std::max(size, element_size(x.type()));
    }
    if (size == 1 && is_coarse_in_8_bits()) size = 2;
    result_ = as_unsigned(wanted_, size);
    const bool converts_first = needs_inputs_like_result();
    for (Value& x : activations) {
      if (x.encoding()) x = requantized(x, converts_first ? result_ : as_unsigned(x.tensor(), size));
    }
    if (overflows_sum() && builder_.guard("long_quantized_sum")) return reduced_in_steps();
    require_result_in_reach();
    if (size == 2 && is_one_of(op_.type, {OpType::ElementWiseAdd, OpType::ElementWiseSubtract})) refine_coarse_term();
    if (op_.type == OpType::LayerNorm) {
      require_short_norm();
      if (chip_.is_before_v73 && element_size(inputs_[1].type()) == 2) return norm_with_gain_apart();
      store_gain_and_bias();
    }
    if (size == 2) require_fine_enough();
    if (is_coarse_pool() && builder_.guard("square_pool_16_bit")) return requantized(oblong_pool(), wanted_);

    // Only the family's form of Tanh takes any 16-bit encoding.
    const Value y =
        op_.type == OpType::Tanh
            ? builder_.emit(OpType::ElementWiseNeuron, inputs_, own_result(), {{"operation", kTanhOperation}})
            : builder_.emit_many(op_.type, inputs_, {own_result()}, op_.params, op_.custom_name)[0];
    return requantized(y, wanted_);
  }

 private:
  // What one step of the inputs is worth in the result, for the ops where that has a meaning.
  double input_step() const {
    if (op_.type == OpType::ElementWiseMultiply) return step_of(inputs_[0].tensor()) * step_of(inputs_[1].tensor());
    double step = 0;
    for (const Value& x : inputs_) step = std::max(step, x.encoding() ? step_of(x.tensor()) : 0);
    return step;
  }

  double factor() const { return input_step() / step_of(result_); }

  bool is_coarse_in_8_bits() const {
    if (op_.type == OpType::Softmax) {
      const auto [low, high] = real_range(result_);
      return (low < 0 || high < 0.5) && builder_.guard("softmax_8_bit");
    }
    if (clips_halfway()) return builder_.guard("pool_in_two_steps");
    if (op_.type == OpType::ResizeBilinear) return factor() > 2 && builder_.guard("bilinear_fine_result");
    return is_one_of(op_.type, {OpType::ElementWiseAdd, OpType::ElementWiseSubtract}) && factor() > 32 &&
           builder_.guard("sum_fine_result");
  }

  // The compiler takes an average of 4 × 4 with strides of 4 as two of 2 × 2, and clips the first to the result's
  // range.
  bool clips_halfway() const {
    if (op_.type != OpType::PoolAvg2d) return false;
    const Shape kernel = op_.integers("filter_size");
    const RealRange input = real_range(inputs_[0].tensor()), result = real_range(wanted_);
    const double slack = step_of(wanted_);
    return kernel[0] == kernel[1] && kernel[0] % 2 == 0 && kernel[0] > 2 && op_.integers("stride") == kernel &&
           result_.shape[1] * result_.shape[2] > 1 &&
           (input.low < result.low - slack || input.high > result.high + slack);
  }

  // These pick elements, which commutes with rounding them.
  bool needs_inputs_like_result() const {
    if (op_.type == OpType::Concat) return true;
    if (is_one_of(op_.type, {OpType::Pad, OpType::ResizeNearestNeighbor}))
      return inputs_[0].encoding() != result_.encoding && builder_.guard("copied_encoding");
    return is_one_of(op_.type, {OpType::ElementWiseMaximum, OpType::ElementWiseMinimum}) && factor() >= 64 &&
           builder_.guard("fine_result_8_bit");
  }

  // A 16-bit sum is off by a part of its coarser term's step. Only the part of that term's range can show which brings
  // the other term into the range of the result.
  void refine_coarse_term() {
    if (factor() < 16) return;
    const size_t coarse = step_of(inputs_[0].tensor()) > step_of(inputs_[1].tensor()) ? 0 : 1;
    const RealRange own = real_range(inputs_[coarse].tensor());
    const double reach = real_range(result_).largest_size() + real_range(inputs_[1 - coarse].tensor()).largest_size();
    const TensorType finer = covering(result_, {std::max(own.low, -reach), std::min(own.high, reach)});
    if (4 * step_of(finer) < input_step() && builder_.guard("coarse_term"))
      inputs_[coarse] = requantized(inputs_[coarse], finer);
  }

  // How many elements the op adds up for each result.
  int64_t term_count() const {
    if (op_.type == OpType::PoolAvg2d) return element_count(op_.integers("filter_size"));
    if (!is_one_of(op_.type, {OpType::ReduceMean, OpType::ReduceSum})) return 1;
    return inputs_[0].size() / element_count(result_.shape);
  }

  // The stored integers are added in 32 bits with a sign.
  bool overflows_sum() const { return term_count() > INT32_MAX / range_of(result_.type).high; }

  // One step of a long reduction. Without a `form`, its result has room for all that the elements can come to.
  Value reduced(Value x, const Axes& axes, const std::optional<TensorType>& form = std::nullopt) const {
    Op part = op_;
    part.params["axes"] = unsigned_list(axes);
    part.params["keep_dims"] = true;
    Shape shape = x.shape();
    for (const int64_t axis : axes) shape[axis] = 1;
    TensorType whole = as_unsigned(x.tensor(), 2);
    if (op_.type == OpType::ReduceSum) {
      const auto count = static_cast<double>(element_count(permuted(x.shape(), axes)));
      whole.encoding = Encoding::of(step_of(whole) * count, whole.encoding->zero_point());
    }
    return quantized_op(part, {x}, form.value_or(whole).with_shape(shape), chip_);
  }

  // One axis and then the others. A single axis is first cut into rows.
  Value reduced_in_steps() const {
    require(op_.type != OpType::PoolAvg2d, "its window of {} elements would overflow HTP's quantised sum",
            term_count());
    const Axes axes = op_.integers("axes");
    if (axes.size() > 1)
      return reshape(reduced(reduced(inputs_[0], {axes[0]}), {axes.begin() + 1, axes.end()}, wanted_), wanted_.shape);
    Value x = reshape(inputs_[0], around_axis(inputs_[0].shape(), axes[0]));
    const int64_t outer = x.dim(0), inner = x.dim(2);
    auto rows = static_cast<int64_t>(std::sqrt(x.dim(1)));
    while (x.dim(1) % rows != 0) --rows;
    if (rows == 1) {
      // A zero makes a prime length even, and changes a mean by less than a part in 32,768.
      const Value zeros = builder_.constant(Constant::filled({ElementType::float32, {outer, 1, inner}}, 0));
      x = builder_.emit(OpType::Concat, {x, requantized(zeros, x.tensor())},
                        x.tensor().with_shape({outer, x.dim(1) + 1, inner}), {{"axis", 1U}});
      return reshape(reduced(x, {1}, wanted_), wanted_.shape);
    }
    const int64_t columns = x.dim(1) / rows;
    const Value partial = reduced(reshape(x, {outer, rows, columns * inner}), {1});
    return reshape(reduced(reshape(partial, {outer, columns, inner}), {1}, wanted_), wanted_.shape);
  }

  void require_short_norm() const {
    const int64_t count = element_count(permuted(inputs_[0].shape(), op_.integers("axes")));
    if (count > 1 << 16 && builder_.guard("long_quantized_norm"))
      refuse("HTP's quantised LayerNorm would overflow over {} elements", count);
  }

  // Chips before v73 take a gain of only 8 bits, so a finer one follows the norm.
  Value norm_with_gain_apart() const {
    const Value x = inputs_[0], gain = inputs_[1];
    const auto step = [&](OpType op_type, const std::vector<Value>& operands, const TensorType& result) {
      return quantized_op({op_type, {}, {}, op_type == op_.type ? op_.params : Params()}, operands, result, chip_);
    };
    const auto filled = [&](double number) {
      return builder_.constant(Constant::filled({ElementType::float32, gain.shape()}, number));
    };
    const double reach = std::sqrt(static_cast<double>(gain.size()));
    const Value unit = step(op_.type, {x, filled(1), filled(0)}, covering(x.tensor(), {-reach, reach}));
    if (inputs_.size() < 3) return step(OpType::ElementWiseMultiply, {unit, gain}, wanted_);
    require(inputs_[2].constant().has_value(), "its bias is not constant");
    const auto [least, most] = std::ranges::minmax(inputs_[2].constant()->numbers());
    const RealRange biases{std::min(least, 0.0), std::max(most, step_of(result_))}, whole = real_range(result_);
    const Value scaled = step(OpType::ElementWiseMultiply, {unit, gain},
                              covering(result_, {whole.low - biases.high, whole.high - biases.low}));
    return step(OpType::ElementWiseAdd, {scaled, requantized(inputs_[2], covering(result_, biases))}, wanted_);
  }

  void store_gain_and_bias() {
    Value& gain = inputs_[1];
    if (result_.type == ElementType::uint16 && (!gain.constant() || element_size(gain.type()) == 2))
      gain = symmetric_16(gain);
    if (inputs_.size() > 2) inputs_[2] = stored_bias(inputs_[2], inputs_[0], gain);
  }

  // These kernels overflow if nearly all results saturate.
  void require_result_in_reach() const {
    bool overflows = op_.type == OpType::Sigmoid && step_of(result_) < 0x1p-26;
    if (is_one_of(op_.type, {OpType::ElementWiseAdd, OpType::ElementWiseSubtract, OpType::Prelu}))
      overflows = factor() > 0x1p13;
    if (op_.type == OpType::LayerNorm) {
      const auto [low, high] = real_range(result_);
      overflows = real_range(inputs_[1].tensor()).largest_size() > 4 * (high - low);
    }
    if (overflows && builder_.guard("saturated_result"))
      refuse("the range of its result is so narrow that HTP's quantised {} would overflow", op_.type);
  }

  // The fast kernel for these is up to a step of the input off, and before v73 a dozen steps of the result as well.
  bool is_coarse_pool() const {
    if (op_.type != OpType::PoolAvg2d || result_.type != ElementType::uint16) return false;
    const Shape kernel = op_.integers("filter_size");
    return kernel[0] == kernel[1] && kernel[0] % 2 == 1 && kernel[0] > 1 && kernel[0] <= 7 &&
           op_.integers("stride") == Shape{1, 1} && (chip_.is_before_v73 || factor() > 2);
  }

  // The same average from another kernel: of twice the width, over an image that has each column twice.
  Value oblong_pool() const {
    const auto joined = [&](const std::vector<Value>& pieces, int64_t axis) {
      Shape shape = pieces[0].shape();
      for (const Value& piece : std::span(pieces).subspan(1)) shape[axis] += piece.dim(axis);
      return builder_.emit(OpType::Concat, pieces, pieces[0].tensor().with_shape(shape),
                           {{"axis", unsigned_param(axis)}});
    };
    Value x = reshape(joined({inputs_[0], inputs_[0]}, 3),
                      {inputs_[0].dim(0), inputs_[0].dim(1), 2 * inputs_[0].dim(2), inputs_[0].dim(3)});
    const Shape pads = op_.integers("pad_amount");
    for (const int64_t axis : {1, 2}) {
      const auto border = [&](int64_t extent) {
        Shape shape = x.shape();
        shape[axis] = extent * axis;
        return requantized(builder_.constant(Constant::filled({ElementType::float32, shape}, 0)), x.tensor());
      };
      std::vector<Value> pieces = {x};
      if (pads[2 * axis - 2] > 0) pieces.insert(pieces.begin(), border(pads[2 * axis - 2]));
      if (pads[2 * axis - 1] > 0) pieces.push_back(border(pads[2 * axis - 1]));
      if (pieces.size() > 1) x = joined(pieces, axis);
    }
    const int64_t size = op_.integers("filter_size")[0];
    Params params = op_.params;
    params["filter_size"] = unsigned_list({size, 2 * size});
    params["stride"] = unsigned_list({1, 2});
    params["pad_amount"] = unsigned_pairs({0, 0}, {0, 0});
    return builder_.emit(op_.type, {x}, own_result(), params);
  }

  // How far off the 16-bit kernel can be, where floats would do better.
  double kernel_error() const {
    if (op_.type == OpType::ElementWiseMultiply) return 6 * input_step();
    // Their tables are coarse beside zero, where most values lie.
    if (is_one_of(op_.type, {OpType::Elu, OpType::Gelu})) return 8 * input_step();
    if (op_.type == OpType::ResizeBilinear || clips_halfway()) return input_step();
    // Its error goes with the largest share, which is small in a long row.
    if (op_.type == OpType::Softmax) return 0x1p-10 / static_cast<double>(std::max<int64_t>(inputs_[0].dim(-1), 32));
    return op_.type == OpType::Tanh ? 0x1p-15 : 0;
  }

  void require_fine_enough() const {
    constexpr double kMostSteps = 256;
    if (const double steps = kernel_error() / step_of(result_); steps > kMostSteps && builder_.guard("coarse_kernel"))
      refuse("HTP's 16-bit {} would be up to {:.0f} steps of its result off", op_.type, steps);
    const bool is_linear =
        is_one_of(op_.type, {OpType::ElementWiseAbs, OpType::ElementWiseMaximum, OpType::ElementWiseMinimum,
                             OpType::ElementWiseNeg, OpType::ElementWiseSelect, OpType::PoolAvg2d, OpType::ReduceMean,
                             OpType::ReduceSum});
    if (is_linear) require_no_overflow(builder_, factor());
    if (op_.type == OpType::Elu && input_step() < 0x1p-17 && builder_.guard("elu_tiny_scale"))
      refuse("HTP's quantised Elu is wrong for the scale {:.3g}", input_step());
    if (op_.type == OpType::Softmax && input_step() < 0x1p-18 && builder_.guard("softmax_tiny_scale"))
      refuse("HTP's quantised Softmax is wrong for the scale {:.3g}", input_step());
  }

  // What the results lie within, for the ops that need to know.
  std::optional<RealRange> reach() const {
    if (is_one_of(op_.type, {OpType::Sigmoid, OpType::Softmax})) return RealRange{0, 1};
    if (!inputs_[0].encoding()) return std::nullopt;
    const auto [low, high] = real_range(inputs_[0].tensor());
    if (has_trait(op_.type, kAverages)) return RealRange{low, high};
    if (is_one_of(op_.type, {OpType::Elu, OpType::Gelu})) return RealRange{std::min(low, 0.0) * elu_alpha(), high};
    if (op_.type == OpType::ReduceSum) {
      const double count = static_cast<double>(inputs_[0].size()) / static_cast<double>(element_count(result_.shape));
      return RealRange{low * count, high * count};
    }
    if (op_.type != OpType::ElementWiseDivide) return std::nullopt;
    const double largest = std::max(-low, high) / step_of(inputs_[1].tensor());
    return RealRange{-largest, largest};
  }

  double elu_alpha() const { return op_.type == OpType::Elu ? std::get<float>(op_.params.at("alpha")) : 1; }

  // The encoding in which the op computes.
  TensorType own_result() const {
    const bool has_8_bits = result_.type == ElementType::uint8;
    if (is_hard_sigmoid(op_) && !has_8_bits) {
      const auto [low, high] = real_range(result_);
      if ((low < 0 || std::abs(high - 1) > 1e-4) && builder_.guard("hard_sigmoid_encoding"))
        return covering(result_, {0, 1});
    }
    if (clips_halfway() && builder_.guard("pool_in_two_steps")) return inputs_[0].tensor().with_shape(result_.shape);
    if (op_.type == OpType::ResizeBilinear && factor() > 16 && builder_.guard("bilinear_fine_result"))
      return inputs_[0].tensor().with_shape(result_.shape);
    if (op_.type == OpType::Prelu && !has_8_bits && step_of(inputs_[0].tensor()) <= step_of(result_)) {
      const RealRange input = real_range(inputs_[0].tensor()), output = real_range(result_);
      if (input.high > output.high && builder_.guard("prelu_wraps"))
        return covering(result_, {output.low, input.high * 1.001});
    }
    // Every result is a whole number of input steps, and 127 of those reach past either end of the wanted range.
    if (has_8_bits && is_one_of(op_.type, {OpType::ElementWiseMultiply, OpType::ElementWiseNeg}) && factor() > 2 &&
        builder_.guard("fine_result_8_bit")) {
      // A hair coarser, which spares a product the Convert of `product_of_equal_step`.
      return {result_.type, result_.shape, Encoding::of(input_step() * (1 + 0x1p-20), 128)};
    }
    if (const std::optional<RealRange> range = reach(); range && range->low <= 0 && range->high > range->low) {
      TensorType natural = covering(result_, *range);
      // A 16-bit reduction is also wrong once a step of its result is more than 2^16 steps of its sum.
      const bool is_long = !has_8_bits && has_trait(op_.type, kReduces) && term_count() >= 4096;
      const double most = is_long ? 65535.0 / static_cast<double>(term_count()) : 16;
      if (most * step_of(natural) < step_of(result_) && builder_.guard("coarse_result")) return natural;
    }
    return result_;
  }

  const Op& op_;
  Builder& builder_;
  Arithmetic chip_;
  std::vector<Value> inputs_;
  const TensorType& wanted_;
  // `wanted_` at the width in which the op computes.
  TensorType result_;
};

}  // namespace

Value quantized_op(const Op& op, std::vector<Value> inputs, const TensorType& wanted, Arithmetic chip) {
  require(has_trait(op.type, kHasQuantizedKernel), "HTP has no quantised {} that is right", op.type);
  return QuantizedOp(op, std::move(inputs), wanted, chip).emit();
}

}  // namespace hexglass
