#include <doctest/doctest.h>

#include <map>

#include "planner/blame.h"

namespace hexglass {
namespace {

qnn::CallFailed failure_saying(const std::string& text) {
  return {"QnnGraph_finalize returned 1002", {{qnn::api::kLogError, text}}};
}

// A range fails with the words of the first fault in it.
Trial trial_with(const std::map<size_t, std::string>& faults, int& count) {
  return [faults, &count](size_t begin, size_t end) -> std::optional<qnn::CallFailed> {
    ++count;
    const auto first = faults.lower_bound(begin);
    return first != faults.end() && first->first < end ? std::optional(failure_saying(first->second)) : std::nullopt;
  };
}

std::vector<std::pair<size_t, size_t>> ranges_of(const std::vector<Culprit>& culprits) {
  std::vector<std::pair<size_t, size_t>> ranges;
  for (const Culprit& culprit : culprits) ranges.emplace_back(culprit.begin, culprit.end);
  return ranges;
}

}  // namespace

TEST_CASE("narrowing finds every culprit of one kind in few compiles") {
  int trials = 0;
  const auto culprits = narrow({0, 1024, failure_saying("big (0x1)")},
                               trial_with({{5, "big (0x2)"}, {700, "big (0x3)"}}, trials), [] { return true; });
  CHECK(ranges_of(culprits) == std::vector<std::pair<size_t, size_t>>{{5, 6}, {700, 701}});
  CHECK(trials <= 40);
}

TEST_CASE("narrowing does not follow a failure of another kind") {
  int trials = 0;
  const auto culprits = narrow({0, 8, failure_saying("big")}, trial_with({{1, "big"}, {6, "made by the cut"}}, trials),
                               [] { return true; });
  CHECK(ranges_of(culprits) == std::vector<std::pair<size_t, size_t>>{{1, 2}});
}

TEST_CASE("narrowing stops when time runs out, with the culprit still among the suspects") {
  int trials = 0;
  const auto culprits =
      narrow({0, 64, failure_saying("big")}, trial_with({{20, "big"}}, trials), [&] { return trials < 4; });
  CHECK(ranges_of(culprits) == std::vector<std::pair<size_t, size_t>>{{16, 32}});
  CHECK_FALSE(culprits[0].cut);
}

}  // namespace hexglass
