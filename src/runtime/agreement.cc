#include "runtime/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/constant.h"
#include "base/error.h"

namespace hexglass {
namespace {

// Over the pairs in which the CPU's value is finite.
struct ErrorSums {
  double signal = 0, noise = 0, actual_energy = 0, product = 0, largest_error = 0;
  int64_t not_compared = 0, newly_not_finite = 0;
  bool is_exact = true;

  void add(double ours, double cpu) {
    is_exact = is_exact && (ours == cpu || (std::isnan(ours) && std::isnan(cpu)));
    if (!std::isfinite(cpu)) {
      ++not_compared;
    } else if (!std::isfinite(ours)) {
      ++newly_not_finite;
    } else {
      const double error = std::abs(ours - cpu);
      signal += cpu * cpu;
      noise += error * error;
      actual_energy += ours * ours;
      product += ours * cpu;
      largest_error = std::max(largest_error, error);
    }
  }

  double sqnr_db() const {
    return noise == 0 ? std::numeric_limits<double>::infinity() : 10 * std::log10(signal / noise);
  }

  std::optional<double> cosine() const {
    const double lengths = std::sqrt(actual_energy) * std::sqrt(signal);
    return lengths == 0 ? std::nullopt : std::optional(std::clamp(product / lengths, -1.0, 1.0));
  }
};

// In stretches, so that a large output is never held as doubles.
ErrorSums sum_errors(const Constant& actual, const Constant& expected) {
  constexpr int64_t kStretch = 1 << 12;
  ErrorSums sums;
  for (int64_t first = 0; first < expected.size(); first += kStretch) {
    const int64_t count = std::min(kStretch, expected.size() - first);
    const std::vector<double> ours = actual.part(first, count).numbers(), cpu = expected.part(first, count).numbers();
    for (int64_t i = 0; i < count; ++i) sums.add(ours[i], cpu[i]);
  }
  return sums;
}

Agreement agreement_of_floats(const Constant& actual, const Constant& expected, double min_sqnr) {
  const ErrorSums sums = sum_errors(actual, expected);
  if (sums.newly_not_finite > 0) {
    return {fmt::format("{} of {} values are newly NaN or infinite", sums.newly_not_finite, expected.size())};
  }
  Agreement result{.is_exact = sums.is_exact, .not_compared = sums.not_compared};
  if (sums.not_compared == expected.size()) return result;
  result.sqnr_db = sums.sqnr_db();
  result.cosine = sums.cosine();
  result.max_abs_error = sums.largest_error;
  // Written so that an SQNR of NaN, from sums that overflowed, disagrees.
  if (!(*result.sqnr_db >= min_sqnr)) result.fault = fmt::format("SQNR is below {:g} dB", min_sqnr);
  return result;
}

Agreement agreement_of_integers(const TypedBuffer& actual, const TypedBuffer& expected) {
  const size_t size = element_size(expected.tensor.type);
  const int64_t count = element_count(expected.tensor.shape);
  // Any byte but 0 is true.
  const bool is_boolean = expected.tensor.type == ElementType::boolean;
  const auto *ours = static_cast<const char*>(actual.data), *cpu = static_cast<const char*>(expected.data);
  int64_t wrong = 0;
  for (int64_t i = 0; i < count; ++i, ours += size, cpu += size) {
    if (is_boolean ? (*ours == 0) != (*cpu == 0) : std::memcmp(ours, cpu, size) != 0) ++wrong;
  }
  if (wrong > 0) return {fmt::format("{} of {} values differ", wrong, count)};
  return {.is_exact = true};
}

}  // namespace

Agreement compare_with_cpu(const TypedBuffer& actual, const TypedBuffer& expected, double min_sqnr) {
  const TensorType& tensor = expected.tensor;
  if (actual.tensor.type != tensor.type || actual.tensor.shape != tensor.shape) {
    return {fmt::format("came back as {}", actual.tensor)};
  }
  if (element_size(tensor.type) == 0) fail("values of type {} cannot be compared", tensor.type);
  if (!is_float(tensor.type)) return agreement_of_integers(actual, expected);
  return agreement_of_floats(Constant::view(tensor, actual.data), Constant::view(tensor, expected.data), min_sqnr);
}

}  // namespace hexglass
