// before: FullyConnected(float32, float32 weights)
// after:  Cast -> FullyConnected(float16, float16 weights) -> Cast
//
// The compiler makes the same graph of both, but keeps a copy of the weights as it gets them.
#include <algorithm>
#include <bit>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "passes/speed/rules.h"

namespace hexglass {
namespace {

// To the nearest, saturating as HTP does. Without branches, since _Float16 takes a call for each number on x86-64.
uint16_t half_bits(int32_t bits) {
  constexpr int32_t kLargest = 0x477FE000, kSmallestNormal = 0x38800000, kExponentShift = 0x38000000;
  const int32_t size = std::min(bits & INT32_MAX, kLargest), is_tiny = -static_cast<int32_t>(size < kSmallestNormal);
  const int32_t normal = (size - kExponentShift + 0xFFF + (size >> 13 & 1)) >> 13;
  const int32_t tiny = std::bit_cast<int32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  return (bits >> 16 & 0x8000) | (tiny & is_tiny) | (normal & ~is_tiny);
}

#if defined(__x86_64__)
// The same, eight at a time, and several times faster. Returns how many it has done.
[[gnu::target("avx,f16c")]] int64_t to_halves_in_vectors(const std::byte* from, int64_t count, std::byte* to) {
  constexpr int64_t kLanes = 8;
  const __m256 sign = _mm256_set1_ps(-0.0F), largest = _mm256_set1_ps(kLargestHalf);
  for (int64_t i = 0; i + kLanes <= count; i += kLanes) {
    const __m256 numbers = _mm256_loadu_ps(reinterpret_cast<const float*>(from + 4 * i));
    const __m256 sizes = _mm256_min_ps(_mm256_andnot_ps(sign, numbers), largest);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + 2 * i),
                     _mm256_cvtps_ph(_mm256_or_ps(sizes, _mm256_and_ps(sign, numbers)), _MM_FROUND_TO_NEAREST_INT));
  }
  return count / kLanes * kLanes;
}
#endif

void to_halves(const std::byte* from, int64_t count, std::byte* to) {
  int64_t done = 0;
#if defined(__x86_64__)
  // Every processor with AVX2 has F16C.
  if (__builtin_cpu_supports("avx2")) done = to_halves_in_vectors(from, count, to);
#endif
  for (int64_t i = done; i < count; ++i) {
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
