#include "planner/blame.h"

#include <algorithm>

namespace hexglass {
namespace {

std::string kind_of(const qnn::CallFailed& failure) {
  const std::vector<std::string> lines = qnn::telling_lines(failure.lines());
  return lines.empty() ? failure.result() : std::string(qnn::gist(lines.front()));
}

}  // namespace

std::vector<Culprit> narrow(Culprit suspect, const Trial& trial, const std::function<bool()>& has_time) {
  if (suspect.end - suspect.begin == 1 || !has_time()) return {suspect};
  const size_t middle = (suspect.begin + suspect.end) / 2;
  std::vector<Culprit> halves;
  for (const auto& [begin, end] : {std::pair(suspect.begin, middle), std::pair(middle, suspect.end)}) {
    if (const std::optional<qnn::CallFailed> failure = trial(begin, end)) halves.push_back({begin, end, *failure});
  }
  if (halves.empty()) {
    suspect.cut = middle;
    return {suspect};
  }

  // Cutting makes new graph inputs, which can fail for reasons of their own. A real second fault shows again when the
  // partition is compiled without the first.
  const auto is_other_kind = [&](const Culprit& half) { return kind_of(half.failure) != kind_of(suspect.failure); };
  if (!std::ranges::all_of(halves, is_other_kind)) std::erase_if(halves, is_other_kind);

  std::vector<Culprit> culprits;
  for (const Culprit& half : halves) {
    for (const Culprit& culprit : narrow(half, trial, has_time)) culprits.push_back(culprit);
  }
  return culprits;
}

}  // namespace hexglass
