// before: UpdateCache
// after:  Select(old rows, the new ones in their places)
#include "passes/table.h"
#include "passes/transforms.h"
#include "program/cache_update.h"

namespace hexglass {

void spell_out_updates(Program& program, PassContext& context) {
  const auto spell_out = [](Rewriter& rewriter, const Op& op) -> std::optional<Value> {
    if (op.type != OpType::UpdateCache) return {};
    const std::vector<Value> inputs = rewriter.inputs_of(op);
    return spelled_out_update(inputs[0], inputs[1], inputs[2], rewriter.output(op).dim(2));
  };
  apply_rule(program, context, spell_out, [](const Op& op, auto /*guards*/, const std::string& why) {
    throw GuardRefused("its cache cannot be updated: " + why, op.origin.nodes);
  });
}

}  // namespace hexglass
