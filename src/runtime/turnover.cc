#include "runtime/turnover.h"

#include <algorithm>

namespace hexglass {
namespace {

constexpr size_t kMostRemembered = 128;
constexpr int64_t kMostRunsNeeded = 24;

}  // namespace

bool Turnover::admits(const Signature& wanted, int64_t now, int64_t idle_since) {
  const auto is_wanted = [&](const Signature& other) { return std::is_eq(other <=> wanted); };
  if (turned_away_.size() == kMostRemembered) turned_away_.pop_front();
  turned_away_.emplace_back(wanted, now);
  const auto counts = [&](const auto& run) { return run.second > idle_since && is_wanted(run.first); };
  if (std::ranges::count_if(turned_away_, counts) < runs_needed_) return false;
  // Shapes that come back were still in use, so the traffic is mixed and compiles would never end.
  if (std::ranges::any_of(dropped_, is_wanted)) runs_needed_ = std::min(2 * runs_needed_, kMostRunsNeeded);
  return true;
}

void Turnover::note_dropped(const Signature& signature) {
  if (dropped_.size() == kMostRemembered) dropped_.pop_front();
  dropped_.push_back(signature);
}

}  // namespace hexglass
