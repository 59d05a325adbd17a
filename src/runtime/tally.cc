#include "runtime/tally.h"

#include "base/waiting.h"

#include <bit>

namespace hexglass {
namespace {

bool is_milestone(int64_t count) { return count <= 16 || std::has_single_bit(static_cast<uint64_t>(count)); }

}  // namespace

void Tally::tell(bool is_news) const {
  if (is_news && on_change_) on_change_();
}

void Tally::count_npu_run() { tell(is_milestone(++npu_runs_)); }

bool Tally::count_cpu_run(const std::string& reason) {
  std::unique_lock lock(mutex_);
  ++status_.cpu_runs;
  const int64_t count = ++status_.reasons[reason];
  lock.unlock();
  tell(is_milestone(count));
  return count == 1;
}

void Tally::count_elements(int64_t real, int64_t padded) {
  all_elements_ += padded;
  added_elements_ += padded - real;
  padded_runs_ += padded != real ? 1 : 0;
}

void Tally::add(RepairRecord repair) {
  std::unique_lock lock(mutex_);
  status_.repairs.push_back(std::move(repair));
  lock.unlock();
  tell(true);
}

void Tally::begin_repair() {
  const std::lock_guard lock(mutex_);
  ++status_.repairs_under_way;
}

void Tally::end_repair() {
  const std::lock_guard lock(mutex_);
  --status_.repairs_under_way;
  repair_ended_.notify_all();
}

void Tally::wait_for_repairs() {
  std::unique_lock lock(mutex_);
  wait_for_condition(repair_ended_, lock, [&] { return status_.repairs_under_way == 0; });
}

Status Tally::status() const {
  const std::lock_guard lock(mutex_);
  Status status = status_;
  status.npu_runs = npu_runs_;
  status.checked_runs = checked_runs_;
  status.padded_runs = padded_runs_;
  const int64_t added = added_elements_;
  status.padded_share = added > 0 ? static_cast<double>(added) / static_cast<double>(all_elements_) : 0;
  return status;
}

}  // namespace hexglass
