// Layers that ONNX Runtime's optimisers have joined with what follows them.
#include "lower/activation.h"
#include "lower/convolution.h"
#include "lower/matrix.h"
#include "lower/named_activation.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

Value with_fused_activation(Lowering& op, Value x) {
  const std::string name = op.text("activation", "");
  const std::vector<double> parameters = op.reals("activation_params");
  if (name.empty()) return x;
  // A recurrent layer's gate needs a slower form.
  if (name == "Sigmoid") return sigmoid(x);
  NamedActivation activation = NamedActivation::called(name);
  const size_t count = activation.beta ? 2 : activation.alpha ? 1 : 0;
  require(count == 0 || parameters.size() == count, "its activation {} takes {} parameters, and it gives {}", name,
          count, parameters);
  if (activation.alpha) activation.alpha = parameters[0];
  if (activation.beta) activation.beta = parameters[1];
  return activation(x);
}

// The fourth input is added before the activation.
void lower_fused_conv(Lowering& op) {
  const Value y = convolve(op, op.input(0), op.input(1), op.optional_input(2));
  op.output(0, with_fused_activation(op, op.has_input(3) ? y + op.input(3) : y));
}

// The weights have their channels last too.
void lower_nhwc_conv(Lowering& op) {
  const Shape& result = op.output_shape();
  const Shape planes = permuted(result, axis_move(std::ssize(result), std::ssize(result) - 1, 1));
  op.output(0, channels_last(convolve(op, channels_first(op.input(0)), channels_first(op.input(1)),
                                      op.optional_input(2), planes)));
}

void lower_gemm_fast_gelu(Lowering& op) { op.output(0, gelu(matmul(op.input(0), op.input(1), op.optional_input(2)))); }

}  // namespace

Operators fused_operators() {
  return {
      {"com.microsoft.FusedConv", lower_fused_conv, "1 to 3 spatial axes."},
      {"com.microsoft.GemmFastGelu", lower_gemm_fast_gelu},
      {"com.microsoft.NhwcConv", lower_nhwc_conv, "1 to 3 spatial axes."},
  };
}

}  // namespace hexglass
