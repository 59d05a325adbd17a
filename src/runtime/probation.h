#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/findings.h"

namespace hexglass {

// Which runs of one executor are to be checked, and whether its alarms are a habit. Its owner does the locking.
class Probation {
 public:
  // Whether the next run is to be checked whatever it shows. One whose inputs are each all one value, as in a warm-up,
  // proves little, so such runs have a count of their own.
  bool is_due(bool is_uniform) const { return (is_uniform ? uniform_checks_left_ : checks_left_) > 0; }
  bool is_over() const { return checks_left_ <= 0; }
  // Whether the run's numbers are far larger than those of all that were checked, or its inputs far smaller.
  bool is_unfamiliar(const Findings& findings) const;

  void note_passed(const Findings& findings, bool is_uniform);
  void ask_for_check() { checks_left_ = std::max(checks_left_, 1); }
  // For an executor that has failed a check and stays in use.
  void never_end() {
    is_endless_ = true;
    checks_left_ = uniform_checks_left_ = 1;
  }

  void note_run(bool has_alarm) {
    alarms_ = alarms_ << 1 | (has_alarm ? 1 : 0);
    has_run_clean_ = has_run_clean_ || !has_alarm;
  }
  // Among the latest `runs`, which are at most 32.
  int alarms_within(int runs) const;
  bool has_run_clean() const { return has_run_clean_; }

 private:
  struct Range {
    // Of the sizes that are not zero.
    float least = INFINITY, most = 0;
  };

  int checks_left_ = 3, uniform_checks_left_ = 1;
  bool is_endless_ = false, has_run_clean_ = false;
  std::vector<Range> inputs_, results_;
  // A bit for each run, the latest lowest.
  uint64_t alarms_ = 0;
};

}  // namespace hexglass
