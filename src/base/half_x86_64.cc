#include <immintrin.h>

#include "base/element_type.h"

namespace hexglass {
namespace {

[[gnu::target("avx,f16c")]] int64_t to_halves_by_eight(const std::byte* from, int64_t count, std::byte* to) {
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

}  // namespace

int64_t to_halves_in_vectors(const std::byte* from, int64_t count, std::byte* to) {
  // Every processor with AVX2 has F16C.
  return __builtin_cpu_supports("avx2") ? to_halves_by_eight(from, count, to) : 0;
}

}  // namespace hexglass
