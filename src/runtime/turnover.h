#pragma once

#include <deque>

#include "planner/plan.h"

namespace hexglass {

// Decides when shapes for which a Piece has no room take the place of others.
class Turnover {
 public:
  // `wanted` has come in the run numbered `now`. The shapes that would go were last used in the run `idle_since`.
  bool admits(const Signature& wanted, int64_t now, int64_t idle_since);
  void note_dropped(const Signature& signature);

 private:
  // Each has a bounded length.
  std::deque<std::pair<Signature, int64_t>> turned_away_;
  std::deque<Signature> dropped_;
  int64_t runs_needed_ = 3;
};

}  // namespace hexglass
