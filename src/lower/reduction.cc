#include "lower/registry.h"

namespace hexglass {
namespace {

auto reduction(const std::string& op_type) {
  return [=](Lowering& op) {
    const Value x = op.input(0);
    op.ignore({"keepdims"});
    Axes axes = normalized_axes(op.integers_or_input("axes", 1), x.rank());
    if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
    op.output(0, reshape(reduce(op_type, x, axes), op.output_shape()));
  };
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ReduceMax", reduction("ReduceMax"), "The axes must be constant."},
      {"ReduceMean", reduction("ReduceMean"), "The axes must be constant. Floats only."},
      {"ReduceMin", reduction("ReduceMin"), "The axes must be constant."},
      {"ReduceSum", reduction("ReduceSum"), "The axes must be constant."},
  };
}

}  // namespace hexglass
