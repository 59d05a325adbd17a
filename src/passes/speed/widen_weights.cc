// before: FullyConnected(float rows, weights that the model stores in 8 bits)
// after:  FullyConnected(float rows, float weights)
//
// HTP widens such weights in every run. That pays where fetching them takes longer than the products, with few rows.
#include "base/weights.h"
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> widen_weights(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kFewestRows = 32, kMostWeights = 3 << 18;
  if (op.type != OpType::FullyConnected) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const std::optional<Constant>& weights = inputs[1].constant();
  if (!weights || weights->stored_form() == nullptr || weights->stored_form()->bits != 0) return {};
  if (inputs[0].dim(0) < kFewestRows || weights->size() > kMostWeights) return {};
  inputs[1] = rewriter.constant(weights->stored_as(std::nullopt));
  return rewriter.again(op, inputs);
}

}  // namespace hexglass
