#include "runtime/probation.h"

#include <bit>

namespace hexglass {

bool Probation::is_unfamiliar(const Findings& findings) const {
  // Each such check widens the range by these, so there can be only a few.
  constexpr float kLarger = 4, kSmaller = 16;
  // Below this a growing number is far from overflow, and a shrinking one from underflow above that.
  constexpr float kHarmlessResult = 64, kHarmlessInput = 0x1p-4F;
  if (findings.input_sizes.size() != inputs_.size() || findings.result_sizes.size() != results_.size()) return true;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const float size = findings.input_sizes[i];
    if (size > std::max(inputs_[i].most * kLarger, 1.0F) ||
        (size > 0 && size < std::min(inputs_[i].least / kSmaller, kHarmlessInput)))
      return true;
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    if (findings.result_sizes[i] > std::max(results_[i].most * kLarger, kHarmlessResult)) return true;
  }
  return false;
}

void Probation::note_passed(const Findings& findings, bool is_uniform) {
  const auto widen = [](std::vector<Range>& ranges, const std::vector<float>& sizes) {
    ranges.resize(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] > 0 && std::isfinite(sizes[i]))
        ranges[i] = {std::min(ranges[i].least, sizes[i]), std::max(ranges[i].most, sizes[i])};
    }
  };
  widen(inputs_, findings.input_sizes);
  widen(results_, findings.result_sizes);
  int& left = is_uniform ? uniform_checks_left_ : checks_left_;
  if (!is_endless_ && left > 0) --left;
}

int Probation::alarms_within(int runs) const { return std::popcount(alarms_ & ((uint64_t{1} << runs) - 1)); }

}  // namespace hexglass
