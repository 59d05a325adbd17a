// Activation functions, and Softmax.
#include "lower/activation.h"

#include "lower/registry.h"

namespace hexglass {
namespace {

auto activation(const std::string& op_type) {
  return [=](Lowering& op) { op.output(0, elementwise(op_type, {op.input(0)})); };
}

void lower_relu(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, is_float(x.type()) ? elementwise("Relu", {x}) : maximum(x, scalar(x, 0)));
}

void lower_leaky_relu(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, elementwise("Prelu", {x, scalar(x, op.real("alpha", 0.01))}));
}

void lower_prelu(Lowering& op) {
  const Value x = op.input(0), slope = op.input(1);
  op.output(0, is_float(x.type()) ? elementwise("Prelu", {x, slope}) : select(x < 0, x * slope, x));
}

void lower_clip(Lowering& op) {
  Value x = op.input(0);
  if (op.opset() < 11) return op.output(0, clip(x, op.real("min", -kLargestHalf), op.real("max", kLargestHalf)));
  const std::optional<Value> low = op.optional_input(1), high = op.optional_input(2);
  const auto known = [](const std::optional<Value>& bound, double absent) {
    return !bound ? absent : bound->constant() ? bound->constant()->scalar() : std::nullopt;
  };
  const std::optional<double> from = known(low, -kLargestHalf), to = known(high, kLargestHalf);
  if (is_float(x.type()) && from && to && *from < *to) return op.output(0, clip(x, *from, *to));
  if (low) x = maximum(x, reshape(*low, {}));
  if (high) x = minimum(x, reshape(*high, {}));
  op.output(0, x);
}

void lower_elu(Lowering& op) { op.output(0, elu(op.input(0), op.real("alpha", 1))); }

void lower_selu(Lowering& op) {
  op.output(0, elu(op.input(0), op.real("alpha", 1.67326324)) * op.real("gamma", 1.05070098));
}

void lower_celu(Lowering& op) {
  const double alpha = op.real("alpha", 1);
  require(alpha > 0, "its alpha is {}, and only a positive one is implemented", alpha);
  op.output(0, elu(op.input(0) * (1 / alpha), 1) * alpha);
}

void lower_gelu(Lowering& op) {
  // The tanh form is within 5e-4 of the exact one, which is below FP16's rounding.
  op.ignore({"approximate"});
  op.output(0, elementwise("Gelu", {op.input(0)}));
}

// HTP has no Erf. tanh(x * (a + b * x^2 + c * x^4)) is within 4e-5 of it up to 4, beyond which erf is 1.
void lower_erf(Lowering& op) {
  const Value x = clip(op.input(0), -4, 4);
  const Value square = x * x;
  op.output(0, tanh(x * ((square * -0.00178649 + 0.10407988) * square + 1.12814335)));
}

void lower_hard_sigmoid(Lowering& op) {
  const auto alpha = static_cast<float>(op.real("alpha", 0.2)), beta = static_cast<float>(op.real("beta", 0.5));
  op.output(0, op.is_quantized() ? elementwise("ElementWiseNeuron", {op.input(0)},
                                               {{"operation", 2U}, {"alpha", alpha}, {"beta", beta}})
                                 : clip(op.input(0) * alpha + beta, 0, 1));
}

void lower_softplus(Lowering& op) { op.output(0, softplus(op.input(0))); }

void lower_softsign(Lowering& op) { op.output(0, op.input(0) / (abs(op.input(0)) + 1)); }

// tanh(softplus(x)) is n / (n + 2) with n = e^x * (e^x + 2), which loses less in FP16. From 4 on it is 1.
void lower_mish(Lowering& op) {
  const Value power = elementwise("ElementWiseExp", {clip(op.input(0), -20, 4)});
  const Value n = power * (power + 2);
  op.output(0, op.input(0) * elementwise("ElementWiseDivide", {n, n + 2}));
}

void lower_swish(Lowering& op) { op.output(0, op.input(0) * sigmoid(op.input(0) * op.real("alpha", 1))); }

void lower_thresholded_relu(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, select(x > op.real("alpha", 1), x, scalar(x, 0)));
}

// QNN's LogSoftmax is wrong on short axes, and for values far from zero.
Value log_softmax_of_last_axis(Value x) {
  const Axes last = {x.rank() - 1};
  const Value shifted = x - reduce("ReduceMax", x, last);
  return shifted - log(reduce("ReduceSum", exp(shifted), last));
}

auto softmax_like(Value (*on_last_axis)(Value)) {
  return [=](Lowering& op) {
    const Value x = op.input(0);
    const int64_t last = x.rank() - 1, axis = op.axis("axis", op.opset() < 13 ? 1 : -1, x.rank());
    if (op.opset() >= 13 || axis == last) {
      return op.output(0, move_axis(on_last_axis(move_axis(x, axis, last)), last, axis));
    }
    // Before opset 13, all axes from `axis` on count as one.
    const Value rows = reshape(x, {element_count(x.shape(), 0, axis), element_count(x.shape(), axis, x.rank())});
    op.output(0, reshape(on_last_axis(rows), x.shape()));
  };
}

}  // namespace

Value sigmoid(Value x) { return elementwise("Sigmoid", {x}); }

Value tanh(Value x) { return elementwise("Tanh", {x}); }

Value elu(Value x, double alpha) { return elementwise("Elu", {x}, {{"alpha", static_cast<float>(alpha)}}); }

// max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
Value softplus(Value x) { return elementwise("Relu", {x}) + log(exp(abs(x) * -1) + 1); }

// QNN's Softmax works on the last axis only.
Value softmax_of_last_axis(Value x) {
  const Value rows = reshape(x, port_shape(x.shape()));
  const Params params = {{"axis", unsigned_param(rows.rank() - 1)}, {"beta", 1.0F}};
  return reshape(x.builder().emit("Softmax", {rows}, rows.tensor(), params), x.shape());
}

Operators activation_operators() {
  return {
      {"Celu", lower_celu, "alpha must be positive."},
      {"Clip", lower_clip},
      {"Elu", lower_elu},
      {"Erf", lower_erf},
      {"Gelu", lower_gelu},
      {"HardSigmoid", lower_hard_sigmoid},
      {"HardSwish", activation("HardSwish")},
      {"LeakyRelu", lower_leaky_relu},
      {"LogSoftmax", softmax_like(log_softmax_of_last_axis)},
      {"Mish", lower_mish},
      {"PRelu", lower_prelu},
      {"Relu", lower_relu},
      {"Selu", lower_selu},
      {"Sigmoid", activation("Sigmoid")},
      {"Softmax", softmax_like(softmax_of_last_axis)},
      {"Softplus", lower_softplus},
      {"Softsign", lower_softsign},
      {"Swish", lower_swish},
      {"Tanh", activation("Tanh")},
      {"ThresholdedRelu", lower_thresholded_relu},
  };
}

}  // namespace hexglass
