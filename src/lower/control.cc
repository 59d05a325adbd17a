#include "lower/registry.h"

namespace hexglass {
namespace {

// See Node::steps.
void lower_if(Lowering& op) {
  require(op.has_input(1), "HTP would have to run both of its branches, and the CPU starts only the one that is taken");
  const Value condition = reshape(op.input(0), {});
  for (size_t index = 0; op.has_input(2 * index + 1); ++index) {
    const Value if_true = op.input(2 * index + 1), if_false = op.input(2 * index + 2);
    require(if_true.shape() == if_false.shape(), "its branches give {} and {}, and HTP needs one shape",
            format_as(if_true.tensor()), format_as(if_false.tensor()));
    op.output(index, select(condition, if_true, if_false));
  }
}

}  // namespace

Operators control_operators() {
  return {{"If", lower_if,
           "Only with CPU fallback disabled: both branches then run. Otherwise the CPU chooses, and the NPU runs the "
           "branch."}};
}

}  // namespace hexglass
