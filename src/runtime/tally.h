#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "planner/status.h"

namespace hexglass {

// Keeps the Status of one session. Any thread may call it.
class Tally {
 public:
  // `on_change` hears of every repair and new reason, of the first runs, and ever more rarely of the later ones.
  explicit Tally(std::function<void()> on_change = {}) : on_change_(std::move(on_change)) {}

  void count_npu_run();
  // Returns whether it is the first for this reason.
  bool count_cpu_run(const std::string& reason);
  void count_check() { ++checked_runs_; }
  // For a run of a region: how many elements its inputs have, and how many the NPU gets.
  void count_elements(int64_t real, int64_t padded);

  void add(RepairRecord repair);
  void begin_repair();
  void end_repair();
  void wait_for_repairs();

  Status status() const;

 private:
  void tell(bool is_news) const;

  const std::function<void()> on_change_;
  std::atomic<int64_t> npu_runs_ = 0, checked_runs_ = 0, padded_runs_ = 0, all_elements_ = 0, added_elements_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable repair_ended_;
  Status status_;
};

}  // namespace hexglass
