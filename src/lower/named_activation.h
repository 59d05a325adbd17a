// The activation functions that recurrent layers and fused operators name in an attribute.
#pragma once

#include <functional>

#include "program/builder.h"

namespace hexglass {

struct NamedActivation {
  std::function<Value(Value x, double alpha, double beta)> function;
  // Set, at first to the default, if the function has that parameter.
  std::optional<double> alpha, beta;

  // In any case of letters. Refuses an unknown name.
  static NamedActivation called(std::string name);
  Value operator()(Value x) const { return function(x, alpha.value_or(0), beta.value_or(0)); }
};

}  // namespace hexglass
