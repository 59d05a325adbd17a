// before: Quantize to 8 bits
// after:  Quantize to 16 bits -> Convert
//
// HTP rounds down the elements that do not fill a vector. In a small tensor that is a bias of up to half a step.
#include "passes/guards/rules.h"

namespace hexglass {

void round_small_tensors(Program& program, PassContext& context) {
  constexpr int64_t kVectorBytes = 128, kLargest = 4096, kFinerSteps = 256;
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != OpType::Quantize) return {};
    const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
    if (element_size(y.type()) != 1 || y.size() > kLargest || (y.rank() > 0 && y.dim(-1) % kVectorBytes == 0))
      return {};
    if (!builder.guard("small_quantize_rounding")) return {};
    const Encoding& coarse = y.encoding().value();
    const Encoding fine =
        Encoding::of(coarse.scale() / kFinerSteps, (coarse.zero_point() - range_of(y.type()).low) * kFinerSteps);
    return {builder.emit(OpType::Convert, {builder.emit(OpType::Quantize, {x}, {ElementType::uint16, y.shape(), fine})},
                         y.tensor(), {{"dynamic_input_data", false}, {"dynamic_output_data", false}})};
  });
}

}  // namespace hexglass
