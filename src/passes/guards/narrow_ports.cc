// before: int64 input -> Cast -> Abs -> Cast -> int64 output
// after:  int32 input -> Abs -> int32 output, which the host converts
//
// The compiler cuts such a Cast into tiles, and joins them through float32. It also drops the sign of the lowest int32.
#include <utility>

#include "passes/guards/rules.h"

namespace hexglass {

void narrow_ports(Program& program, PassContext& context) {
  Builder recorder(program);
  for (auto* ports : {&program.inputs, &program.outputs}) {
    for (Port& port : *ports) {
      ElementType& type = program.tensors[port.tensor].type;
      if (is_wide_integer(type) && recorder.guard("wide_integer_ports"))
        port.host_type = std::exchange(type, ElementType::int32);
    }
  }
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
    if (op.type != OpType::Cast || x.type() != ElementType::int32 || y.type() != x.type()) return {};
    return {x};
  });
}

}  // namespace hexglass
