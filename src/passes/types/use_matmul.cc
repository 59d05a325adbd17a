// before: FullyConnected(x, weights)
// after:  MatMul(x, weights) with the second transposed
//
// For the option use_native_matmul.
#include "passes/transforms.h"

namespace hexglass {

void use_matmul(Program& program, PassContext& context) {
  apply_rule(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != OpType::FullyConnected) return {};
    const std::vector<Value> inputs = builder.inputs_of(op);
    // With weights in blocks, a MatMul of two axes validates and then crashes the compiler.
    if (const std::optional<Encoding> encoding = inputs[1].encoding(); encoding && !encoding->block.empty()) return {};
    return {builder.emit(OpType::MatMul, inputs, builder.value(op.outputs[0]).tensor(),
                         {{"transpose_in0", false}, {"transpose_in1", true}})};
  });
}

}  // namespace hexglass
