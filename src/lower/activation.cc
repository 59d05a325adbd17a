// Activation functions, and Softmax.
#include "lower/activation.h"

#include <cmath>

#include "lower/registry.h"
#include "program/logarithms.h"

namespace hexglass {
namespace {

auto activation(OpType op_type) {
  return [=](Lowering& op) { op.output(0, elementwise(op_type, {op.input(0)})); };
}

Value swish(Value x, double alpha) { return x * sigmoid(x * alpha); }

void lower_relu(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, is_float(x.type()) ? elementwise(OpType::Relu, {x}) : maximum(x, scalar(x, 0)));
}

void lower_leaky_relu(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, elementwise(OpType::Prelu, {x, scalar(x, op.real("alpha", 0.01))}));
}

void lower_prelu(Lowering& op) {
  const Value x = op.input(0), slope = op.input(1);
  op.output(0, is_float(x.type()) ? elementwise(OpType::Prelu, {x, slope}) : select(x < 0, x * slope, x));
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
  op.output(0, gelu(op.has_input(1) ? op.input(0) + op.input(1) : op.input(0)));
}

void lower_bias_split_gelu(Lowering& op) {
  const Value x = op.input(0) + op.input(1);
  const int64_t last = x.rank() - 1, half = x.dim(-1) / 2;
  op.output(0, slice(x, last, 0, half) * gelu(slice(x, last, half, x.dim(-1))));
}

// HTP has no Erf. tanh(x * (a + b * x^2 + c * x^4)) is within 4e-5 of it up to 4, beyond which erf is 1.
void lower_erf(Lowering& op) {
  const Value x = clip(op.input(0), -4, 4);
  const Value square = x * x;
  op.output(0, tanh(x * ((square * -0.00178649 + 0.10407988) * square + 1.12814335)));
}

void lower_hard_sigmoid(Lowering& op) {
  const auto alpha = static_cast<float>(op.real("alpha", 0.2)), beta = static_cast<float>(op.real("beta", 0.5));
  op.output(0, op.is_quantized() ? elementwise(OpType::ElementWiseNeuron, {op.input(0)},
                                               {{"operation", 2U}, {"alpha", alpha}, {"beta", beta}})
                                 : clip(op.input(0) * alpha + beta, 0, 1));
}

void lower_softplus(Lowering& op) { op.output(0, softplus(op.input(0))); }

void lower_softsign(Lowering& op) { op.output(0, op.input(0) / (abs(op.input(0)) + 1)); }

// tanh(softplus(x)) is n / (n + 2) with n = e^x * (e^x + 2), which loses less in FP16. From 4 on it is 1.
void lower_mish(Lowering& op) {
  const Value power = elementwise(OpType::ElementWiseExp, {clip(op.input(0), -20, 4)});
  const Value n = power * (power + 2);
  op.output(0, op.input(0) * elementwise(OpType::ElementWiseDivide, {n, n + 2}));
}

void lower_swish(Lowering& op) { op.output(0, swish(op.input(0), op.real("alpha", 1))); }

void lower_quick_gelu(Lowering& op) { op.output(0, swish(op.input(0), op.real("alpha", 1.702))); }

void lower_swiglu(Lowering& op) { op.output(0, swish(op.input(0), op.real("alpha", 1)) * op.input(1)); }

void lower_shrink(Lowering& op) {
  const Value x = op.input(0);
  const double bias = op.real("bias", 0), threshold = op.real("lambd", 0.5);
  require(is_float(x.type()) || (bias == std::floor(bias) && threshold >= 0),
          "it shrinks integers by {} beyond {}, and HTP would round both", bias, threshold);
  op.output(0, select(x < -threshold, x + bias, select(x > threshold, x + -bias, scalar(x, 0))));
}

void lower_thresholded_relu(Lowering& op) {
  const Value x = op.input(0);
  op.output(0, select(x > op.real("alpha", 1), x, scalar(x, 0)));
}

// Applies `on_rows` to the input with the axis of the Softmax last, which is the only one that QNN's takes.
Value along_softmax_axis(Lowering& op, const std::function<Value(Value)>& on_rows) {
  const Value x = op.input(0);
  const int64_t last = x.rank() - 1, axis = op.axis("axis", op.opset() < 13 ? 1 : -1, x.rank());
  if (op.opset() >= 13 || axis == last) return move_axis(on_rows(move_axis(x, axis, last)), last, axis);
  // Before opset 13, all axes from `axis` on count as one.
  const Value rows = reshape(x, {element_count(x.shape(), 0, axis), element_count(x.shape(), axis, x.rank())});
  return reshape(on_rows(rows), x.shape());
}

// Only the fused forms have these attributes.
void lower_softmax(Lowering& op) {
  op.output(0, along_softmax_axis(op, [&](Value rows) {
              const Value shares = softmax_of_last_axis(rows, op.real("beta", 1));
              if (!op.flag("zeroes_masked_rows")) return shares;
              return select(reduce(OpType::ReduceMax, rows, {rows.rank() - 1}) < -kLargestHalf / 2, scalar(shares, 0),
                            shares);
            }));
}

void lower_log_softmax(Lowering& op) { op.output(0, along_softmax_axis(op, log_softmax)); }

}  // namespace

Value gelu(Value x) { return elementwise(OpType::Gelu, {x}); }

Value sigmoid(Value x) { return elementwise(OpType::Sigmoid, {x}); }

Value tanh(Value x) { return elementwise(OpType::Tanh, {x}); }

Value elu(Value x, double alpha) { return elementwise(OpType::Elu, {x}, {{"alpha", static_cast<float>(alpha)}}); }

// QNN's Softmax works on the last axis only.
Value softmax_of_last_axis(Value x, double beta) {
  const Value rows = reshape(x, port_shape(x.shape()));
  const Params params = {{"axis", unsigned_param(rows.rank() - 1)}, {"beta", static_cast<float>(beta)}};
  return reshape(x.builder().emit(OpType::Softmax, {rows}, rows.tensor(), params), x.shape());
}

Operators activation_operators() {
  return {
      {"Celu", lower_celu, "alpha must be positive."},
      {"Elu", lower_elu},
      {"Erf", lower_erf},
      {"Gelu", lower_gelu},
      {"HardSigmoid", lower_hard_sigmoid},
      {"HardSwish", activation(OpType::HardSwish)},
      {"LeakyRelu", lower_leaky_relu},
      {"LogSoftmax", lower_log_softmax},
      {"Mish", lower_mish},
      {"PRelu", lower_prelu},
      {"Relu", lower_relu},
      {"Selu", lower_selu},
      {"Shrink", lower_shrink, "Integers only by a whole bias."},
      {"Sigmoid", activation(OpType::Sigmoid)},
      {"Softmax", lower_softmax},
      {"Softplus", lower_softplus},
      {"Softsign", lower_softsign},
      {"SwiGLU", lower_swiglu},
      {"Swish", lower_swish},
      {"Tanh", activation(OpType::Tanh)},
      {"ThresholdedRelu", lower_thresholded_relu},
      {"com.microsoft.BiasGelu", lower_gelu},
      {"com.microsoft.BiasSplitGelu", lower_bias_split_gelu},
      {"com.microsoft.FastGelu", lower_gelu},
      {"com.microsoft.Gelu", lower_gelu},
      {"com.microsoft.QuickGelu", lower_quick_gelu},
  };
}

}  // namespace hexglass
