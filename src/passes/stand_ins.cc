#include "passes/stand_ins.h"

#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

Value layer_norm_for(Value x) {
  const auto row = [&](double number) {
    return x.builder().constant(Constant::filled({x.type(), {x.dim(-1)}}, number));
  };
  return x.builder().emit(OpType::LayerNorm, {x, row(2), row(1)}, x.tensor(),
                          {{"axes", unsigned_list({x.rank() - 1})}, {"epsilon", 1e-5F}});
}

std::optional<Value> stand_in_for(Rewriter& rewriter, const Op& op) {
  if (op.inputs.empty() || op.outputs.size() > 1) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value x = inputs[0], y = rewriter.output(op);
  if (x.type() == ElementType::int32 && !x.encoding() && has_trait(op.type, kReduces)) {
    const Value result =
        rewriter.again(op, {cast(x, ElementType::float32)}, TensorType{ElementType::float32, y.shape()});
    return cast(result, y.type());
  }
  if (op.type == OpType::ElementWiseNotEqual)
    return elementwise(OpType::ElementWiseNot, {predicate(OpType::ElementWiseEqual, inputs)});
  if (!is_float(x.type())) return {};
  if (has_trait(op.type, kHasWeights) && inputs[1].encoding() && inputs[1].constant()) {
    inputs[1] = rewriter.constant(inputs[1].constant()->converted(x.type()));
    return rewriter.again(op, inputs);
  }
  switch (op.type) {
    case OpType::RmsNorm:
    case OpType::L2Norm: return layer_norm_for(x);
    case OpType::RotaryEmbedding: return x * x + x * 2;
    case OpType::Elu: return elementwise(OpType::ElementWiseExp, {x}) + x;
    case OpType::ElementWiseCeil:
    case OpType::ElementWiseFloor:
    case OpType::ElementWiseRound:
    case OpType::ElementWiseSign: return elementwise(OpType::ElementWiseAbs, {x + 1});
    case OpType::GatherElements: {
      const Value list = reshape(inputs[1], {y.size()});
      return reshape(gather(reshape(x, {x.size(), 1}), 0, list), y.shape());
    }
    default: return {};
  }
}

}  // namespace

void use_stand_ins(Program& program, PassContext& context) { apply_rule(program, context, stand_in_for); }

}  // namespace hexglass
