// before: [10, 4, 64] -> RmsNorm(scale, bias)
// after:  Reshape -> [40, 64] -> RmsNorm(scale) -> Reshape -> Add(bias)
//
// HTP's RmsNorm ignores its bias. It is also wrong on images of many heights and widths, and on some only beside other
// RmsNorms, so it gets none at all.
#include <algorithm>

#include "passes/guards/rules.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {

void flatten_norms(Program& program, PassContext& context) {
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.type != OpType::RmsNorm) return {};
    const Value x = builder.value(op.inputs[0]), scale = builder.value(op.inputs[1]);
    const Value bias = builder.value(op.inputs[2]);
    const auto is_zero = [](double number) { return number == 0; };
    const bool is_image = x.rank() > 2 && x.dim(-3) > 1 && builder.guard("rms_norm_of_image");
    const bool has_bias = !(bias.constant() && std::ranges::all_of(bias.constant()->numbers(), is_zero)) &&
                          builder.guard("rms_norm_bias");
    if (!is_image && !has_bias) return {};

    const Value rows = is_image ? reshape(x, {x.size() / x.dim(-1), x.dim(-1)}) : x;
    const Value own_bias = has_bias ? builder.constant(Constant::filled(bias.tensor(), 0)) : bias;
    Params params = op.params;
    params["axes"] = unsigned_list({rows.rank() - 1});
    const Value normal = reshape(builder.emit(op.type, {rows, scale, own_bias}, rows.tensor(), params), x.shape());
    return {has_bias ? normal + bias : normal};
  });
}

}  // namespace hexglass
