// before: [1, 32, 32, C] -> Transpose -> Reshape [1, C, 1024] -> Gelu -> Transpose
// after:  [1, 32, 32, C] -> Gelu -> Reshape [1, 1024, C]
#include "passes/speed/parts.h"
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> cancel_transposes(Rewriter& rewriter, const Op& op) {
  if (op.type != OpType::Transpose) return {};
  const Value y = rewriter.output(op);
  if (y.encoding()) return {};
  std::vector<Op> activations;
  Place place{y, Part::whole(y.shape())};
  for (std::optional<Op> step = op; step; step = rewriter.sole_source(place.tensor)) {
    const Value x = rewriter.input(*step, 0);
    if (step->type == OpType::Transpose) {
      const std::optional<Part> part = before_transpose(*step, place);
      if (!part) return {};
      place.part = *part;
    } else if (is_activation(rewriter, *step) && x.type() == y.type() && !x.encoding()) {
      activations.insert(activations.begin(), *step);
    } else if (step->type != OpType::Reshape) {
      return {};
    }
    place.tensor = x;
    if (step->type == OpType::Transpose && step->outputs != op.outputs && place.part.is_all_of(y.size())) break;
  }
  if (!place.part.is_all_of(y.size()) || place.tensor.id() == op.inputs[0]) return {};
  Value x = place.tensor;
  for (const Op& activation : activations) {
    std::vector<Value> inputs = rewriter.inputs_of(activation);
    for (Value& operand : inputs) operand = operand.size() == 1 ? reshape(operand, {}) : operand;
    inputs[0] = x;
    x = rewriter.again(activation, inputs, x.tensor());
  }
  return reshape(x, y.shape());
}

}  // namespace hexglass
