#include "lower/named_activation.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "lower/activation.h"
#include "program/arithmetic.h"
#include "program/logarithms.h"

namespace hexglass {

NamedActivation NamedActivation::called(std::string name) {
  static const std::map<std::string, NamedActivation> kActivations = {
      {"affine", {[](Value x, double a, double b) { return x * a + b; }, 1, 0}},
      {"clip", {[](Value x, double a, double b) { return clip(x, std::min(a, b), b); }, -kLargestHalf, kLargestHalf}},
      {"elu", {[](Value x, double a, double) { return elu(x, a); }, 1}},
      {"hardsigmoid", {[](Value x, double a, double b) { return clip(x * a + b, 0, 1); }, 0.2, 0.5}},
      {"hardswish", {[](Value x, double, double) { return elementwise(OpType::HardSwish, {x}); }}},
      {"leakyrelu",
       {[](Value x, double a, double) {
          return elementwise(OpType::Prelu, {x, scalar(x, a)});
        },
        0.01}},
      {"parametricsoftplus", {[](Value x, double a, double b) { return softplus(x * b) * a; }, 1, 1}},
      {"relu", {[](Value x, double, double) { return elementwise(OpType::Relu, {x}); }}},
      {"scaledtanh", {[](Value x, double a, double b) { return tanh(x * b) * a; }, 0, 0}},
      {"selu", {[](Value x, double a, double b) { return elu(x, a) * b; }, 1.67326324, 1.05070098}},
      // HTP's Sigmoid is off by up to 0.001, which a gate would pile up from step to step.
      {"sigmoid", {[](Value x, double, double) { return tanh(x * 0.5) * 0.5 + 0.5; }}},
      {"softplus", {[](Value x, double, double) { return softplus(x); }}},
      {"softsign", {[](Value x, double, double) { return x / (abs(x) + 1); }}},
      {"tanh", {[](Value x, double, double) { return tanh(x); }}},
      {"thresholdedrelu", {[](Value x, double a, double) { return select(x > a, x, scalar(x, 0)); }, 1}},
  };
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto found = kActivations.find(name);
  require(found != kActivations.end(), "its activation '{}' is not implemented", name);
  return found->second;
}

}  // namespace hexglass
