// before: Concat(x, int32 constant of one large value)
// after:  Concat(x, zeros) -> Add(that value where the zeros are)
//
// The compiler makes a Pad of such a Concat, and holds its value as a float32.
#include <algorithm>

#include "passes/guards/rules.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {

void add_large_borders(Program& program, PassContext& context) {
  apply_guard(program, context, [](Builder& builder, const Op& op) -> std::vector<Value> {
    constexpr int64_t kLargestExactFloat = 1 << 24;
    const Value y = builder.value(op.outputs[0]);
    if (op.type != OpType::Concat || y.type() != ElementType::int32) return {};
    const int64_t axis = std::get<uint32_t>(op.params.at("axis"));
    std::vector<Value> pieces = builder.inputs_of(op);
    std::vector<int64_t> addends;
    for (Value& piece : pieces) {
      const std::vector<int64_t> numbers = piece.constant() ? piece.constant()->integers() : std::vector<int64_t>{0};
      const bool is_large =
          std::abs(numbers[0]) > kLargestExactFloat && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
      addends.insert(addends.end(), piece.dim(axis), is_large ? numbers[0] : 0);
      if (is_large) piece = builder.constant(Constant::filled(piece.tensor(), 0));
    }
    if (std::ranges::equal(pieces, op.inputs, {}, &Value::id) || !builder.guard("large_border")) return {};
    Shape along_axis(y.rank(), 1);
    along_axis[axis] = y.dim(axis);
    return {concat(pieces, axis) + builder.constant(Constant::of({y.type(), along_axis}, addends))};
  });
}

}  // namespace hexglass
