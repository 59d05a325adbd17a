#include "runtime/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/constant.h"
#include "base/error.h"

namespace hexglass {
namespace {

double decibels(double signal, double noise) {
  return noise == 0 ? std::numeric_limits<double>::infinity() : 10 * std::log10(signal / noise);
}

// The sums over each slice: all elements that share one index of one axis, or a run of a long vector. An error in a few
// rows or channels hides in the SQNR of the whole.
class SliceSums {
 public:
  explicit SliceSums(const Shape& shape) {
    constexpr int64_t kFewestElements = 16, kRun = 256;
    const int64_t count = element_count(shape);
    int64_t stride = count;
    for (const int64_t extent : count > 0 ? shape : Shape()) {
      stride /= extent;
      if (extent > 1 && count / extent >= kFewestElements) cuts_.push_back({stride, std::vector<Sums>(extent)});
      if (count / extent < kFewestElements && extent >= 2 * kRun)
        cuts_.push_back({stride * kRun, std::vector<Sums>((extent + kRun - 1) / kRun), extent * stride});
    }
  }

  // Call for every element in order.
  void add(double signal, double noise) {
    for (Cut& cut : cuts_) {
      Sums& sums = cut.slices[cut.index];
      sums = {sums.signal + signal, sums.noise + noise, sums.count + 1, sums.zeros + (signal == 0 ? 1 : 0)};
      const bool starts_again = ++cut.place == cut.period;
      if (++cut.offset == cut.stride || starts_again) {
        cut.offset = 0;
        cut.index = starts_again || cut.index + 1 == cut.slices.size() ? 0 : cut.index + 1;
      }
      if (starts_again) cut.place = 0;
    }
  }

  // A slice's mean signal counts as at least `floor`, or `sparse_floor` if it is mostly zeros or only a run.
  std::optional<double> worst_db(double floor, double sparse_floor) const {
    std::optional<double> worst;
    for (const Cut& cut : cuts_) {
      for (const auto& [signal, noise, count, zeros] : cut.slices) {
        const bool is_sparse = 2 * zeros > count || cut.period > 0;
        const double db = decibels(std::max(signal, count * (is_sparse ? sparse_floor : floor)), noise);
        worst = std::min(worst.value_or(db), db);
      }
    }
    return worst;
  }

 private:
  struct Sums {
    double signal = 0, noise = 0, count = 0, zeros = 0;
  };
  struct Cut {
    int64_t stride;
    std::vector<Sums> slices;
    // Where the last slice is shorter than the others, the length of all of them.
    int64_t period = -1;
    int64_t offset = 0, place = 0;
    size_t index = 0;
  };

  std::vector<Cut> cuts_;
};

// Over the pairs in which the CPU's value is finite.
struct ErrorSums {
  double signal = 0, noise = 0, actual_energy = 0, product = 0, largest_error = 0;
  int64_t not_compared = 0, newly_not_finite = 0, no_longer_not_finite = 0;
  bool is_exact = true;

  std::optional<double> cosine() const {
    const double lengths = std::sqrt(actual_energy) * std::sqrt(signal);
    return lengths == 0 ? std::nullopt : std::optional(std::clamp(product / lengths, -1.0, 1.0));
  }
};

// In stretches, so that a large output is never held as doubles.
template <typename Action>
void for_each_pair(const Constant& actual, const Constant& expected, Action action) {
  constexpr int64_t kStretch = 1 << 12;
  for (int64_t first = 0; first < expected.size(); first += kStretch) {
    const int64_t count = std::min(kStretch, expected.size() - first);
    const std::vector<double> ours = actual.part(first, count).numbers(), cpu = expected.part(first, count).numbers();
    for (int64_t i = 0; i < count; ++i) action(ours[i], cpu[i]);
  }
}

int64_t free_count(const Tolerance& tolerance, int64_t count) {
  return static_cast<int64_t>(std::ceil(std::min(tolerance.free_share, 1.0) * static_cast<double>(count)));
}

// Errors above this are among the free share.
double largest_counted_error(const Constant& actual, const Constant& expected, const Tolerance& tolerance) {
  const int64_t free = free_count(tolerance, expected.size());
  if (free == 0) return INFINITY;
  if (free >= expected.size()) return 0;
  std::vector<float> errors;
  for_each_pair(actual, expected, [&](double ours, double cpu) {
    errors.push_back(std::isfinite(ours - cpu) ? static_cast<float>(std::abs(ours - cpu)) : 0);
  });
  std::ranges::nth_element(errors, errors.begin() + free, std::greater());
  return std::nextafter(errors[free], INFINITY);
}

Agreement agreement_of_numbers(const Constant& actual, const Constant& expected, const Tolerance& tolerance) {
  const double largest_counted = largest_counted_error(actual, expected, tolerance);
  ErrorSums sums;
  SliceSums slices(expected.shape());
  for_each_pair(actual, expected, [&](double ours, double cpu) {
    const bool is_same = ours == cpu || (std::isnan(ours) && std::isnan(cpu));
    sums.is_exact = sums.is_exact && is_same;
    if (tolerance.is_mask && cpu <= -kLargestHalf && !(ours > -kLargestHalf / 4)) ours = cpu = 0;
    if (!std::isfinite(cpu) || !std::isfinite(ours)) {
      ++(std::isfinite(cpu) ? sums.newly_not_finite : sums.not_compared);
      sums.no_longer_not_finite += std::isfinite(cpu) || is_same ? 0 : 1;
      return slices.add(0, 0);
    }
    const double error = std::abs(ours - cpu);
    const double counted = error > largest_counted ? 0 : std::max(error - tolerance.step, 0.0);
    ours -= tolerance.zero_point;
    cpu -= tolerance.zero_point;
    sums.signal += cpu * cpu;
    sums.noise += counted * counted;
    sums.actual_energy += ours * ours;
    sums.product += ours * cpu;
    sums.largest_error = std::max(sums.largest_error, error);
    slices.add(cpu * cpu, counted * counted);
  });
  if (sums.newly_not_finite > 0)
    return {fmt::format("{} of {} values are newly NaN or infinite", sums.newly_not_finite, expected.size())};
  if (tolerance.needs_non_finite && sums.no_longer_not_finite > 0)
    return {fmt::format("{} of {} values are NaN or infinite on the CPU alone", sums.no_longer_not_finite,
                        expected.size())};
  Agreement result{.is_exact = sums.is_exact, .not_compared = sums.not_compared};
  if (sums.not_compared == expected.size()) return result;
  result.sqnr_db = decibels(sums.signal, sums.noise);
  result.cosine = sums.cosine();
  result.max_abs_error = sums.largest_error;

  // A row of nearly nothing shows only rounding. So does a channel that a Relu has all but closed, or a weak one that
  // shares a scale with strong ones.
  constexpr double kFaintestSlice = 1e-4 * 1e-4, kSliceAllowance = 13, kMostAskedOfSlice = 12;
  const double mean = sums.signal / static_cast<double>(expected.size());
  const bool is_quantized = tolerance.min_sqnr <= default_min_sqnr(true) || tolerance.step > 0;
  const double floor = std::max(kFaintestSlice, is_quantized ? mean / 16 : 0);
  result.worst_slice_db = slices.worst_db(floor, std::max(floor, mean / 256));
  const double min_slice = std::min(tolerance.min_sqnr - kSliceAllowance, kMostAskedOfSlice);
  // Written so that an SQNR of NaN, from sums that overflowed, disagrees.
  if (!(*result.sqnr_db >= tolerance.min_sqnr)) {
    result.fault = fmt::format("SQNR is below {:g} dB", tolerance.min_sqnr);
  } else if (result.worst_slice_db && *result.worst_slice_db < min_slice) {
    result.has_wrong_slice = true;
    result.fault = fmt::format("the SQNR of a row or channel is below {:g} dB", min_slice);
  }
  return result;
}

Agreement agreement_of_integers(const TypedBuffer& actual, const TypedBuffer& expected, const Tolerance& tolerance) {
  const size_t size = element_size(expected.tensor.type);
  const int64_t count = element_count(expected.tensor.shape);
  // Any byte but 0 is true.
  const bool is_boolean = expected.tensor.type == ElementType::boolean;
  const auto *ours = static_cast<const char*>(actual.data), *cpu = static_cast<const char*>(expected.data);
  int64_t wrong = 0;
  for (int64_t i = 0; i < count; ++i, ours += size, cpu += size) {
    if (is_boolean ? (*ours == 0) != (*cpu == 0) : std::memcmp(ours, cpu, size) != 0) ++wrong;
  }
  if (wrong > free_count(tolerance, count)) return {fmt::format("{} of {} values differ", wrong, count)};
  return {.is_exact = wrong == 0};
}

}  // namespace

Agreement compare_with_cpu(const TypedBuffer& actual, const TypedBuffer& expected, const Tolerance& tolerance) {
  const TensorType& tensor = expected.tensor;
  if (actual.tensor.type != tensor.type || actual.tensor.shape != tensor.shape) {
    return {fmt::format("came back as {}", actual.tensor)};
  }
  if (element_size(tensor.type) == 0) fail("values of type {} cannot be compared", tensor.type);
  const bool has_steps = tolerance.step > 0 && tensor.type != ElementType::boolean;
  if (!is_float(tensor.type) && !has_steps) return agreement_of_integers(actual, expected, tolerance);
  return agreement_of_numbers(Constant::view(tensor, actual.data), Constant::view(tensor, expected.data), tolerance);
}

}  // namespace hexglass
