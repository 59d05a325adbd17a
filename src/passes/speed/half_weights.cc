// before: FullyConnected(float32, float32 weights)
// after:  Cast -> FullyConnected(float16, float16 weights) -> Cast
//
// The compiler makes the same graph of both, but keeps a copy of the weights as it gets them.
#include <algorithm>
#include <bit>
#include <cstring>

#include "passes/speed/rules.h"

namespace hexglass {
namespace {

// To the nearest, saturating as HTP does. Without branches, so that the compiler can use vectors.
uint16_t half_bits(int32_t bits) {
  constexpr int32_t kLargest = 0x477FE000, kSmallestNormal = 0x38800000, kExponentShift = 0x38000000;
  const int32_t size = std::min(bits & INT32_MAX, kLargest), is_tiny = -static_cast<int32_t>(size < kSmallestNormal);
  const int32_t normal = (size - kExponentShift + 0xFFF + (size >> 13 & 1)) >> 13;
  const int32_t tiny = std::bit_cast<int32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  return (bits >> 16 & 0x8000) | (tiny & is_tiny) | (normal & ~is_tiny);
}

void to_halves(const std::byte* from, int64_t count, std::byte* to) {
  for (int64_t i = to_halves_in_vectors(from, count, to); i < count; ++i) {
    int32_t bits = 0;
    std::memcpy(&bits, from + 4 * i, sizeof bits);
    const uint16_t half = half_bits(bits);
    std::memcpy(to + 2 * i, &half, sizeof half);
  }
}

Value as_half(Value x) {
  if (!x.constant()) {
    const Op* widening = x.made_by(OpType::Cast);
    const std::optional<Value> before =
        widening != nullptr ? std::optional(x.builder().value(widening->inputs[0])) : std::nullopt;
    return before && before->type() == ElementType::float16 ? *before : cast(x, ElementType::float16);
  }
  const auto fill = [count = x.size()](const std::byte* from, std::byte* to) { to_halves(from, count, to); };
  return x.builder().constant(x.constant()->derived({ElementType::float16, x.shape()}, "saturated half", fill));
}

}  // namespace

std::optional<Value> half_weights(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kFewestWeights = 1 << 15;
  const Value y = rewriter.output(op);
  const bool is_lookup = op.type == OpType::Gather;
  if (y.type() != ElementType::float32 ||
      !(is_lookup || op.type == OpType::FullyConnected || op.type == OpType::Conv2d))
    return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value weights = inputs[is_lookup ? 0 : 1];
  if (!weights.constant() || weights.size() < kFewestWeights) return {};
  for (Value& x : inputs) x = x.type() == ElementType::float32 ? as_half(x) : x;
  return cast(rewriter.again(op, inputs, TensorType{ElementType::float16, y.shape()}), y.type());
}

}  // namespace hexglass
