#pragma once

#include <future>
#include <mutex>
#include <utility>

#include "runtime/executor.h"
#include "runtime/probation.h"

namespace hexglass {

// An executor in a Variant's service, and what is known of it.
struct Tenure {
  explicit Tenure(std::shared_ptr<Executor> executor, const char* cpu_reason = nullptr, int earlier_repairs = 0)
      : executor(std::move(executor)), cpu_reason(cpu_reason), earlier_repairs(earlier_repairs) {}

  // Null if the Piece's CPU executor is to answer. Then there is a reason, which is a key of Status::reasons.
  const std::shared_ptr<Executor> executor;
  const char* const cpu_reason;
  const int earlier_repairs;

  // For the members below.
  std::mutex mutex;
  Probation probation;
  // The CPU, for checks and for the runs that it answers meanwhile. Each is made when it is first needed.
  std::shared_ptr<Executor> reference, stand_in;
  // An executor gets one repair. Valid once that has begun.
  std::shared_future<void> repair;
  bool is_under_repair = false;
};

// A Piece as it is built for one set of input shapes.
class Variant {
 public:
  explicit Variant(std::shared_ptr<Executor> executor) : tenure_(std::make_shared<Tenure>(std::move(executor))) {}

  // A run holds what it got, so a replaced executor lives until its last run has ended.
  std::shared_ptr<Tenure> tenure() const {
    const std::lock_guard lock(mutex_);
    return tenure_;
  }

  // With `only_from`, it does nothing if another has taken the place of that one.
  void replace(std::shared_ptr<Tenure> tenure, const Tenure* only_from = nullptr) {
    const std::lock_guard lock(mutex_);
    // The old one is freed once the lock is released.
    if (only_from == nullptr || only_from == tenure_.get()) std::swap(tenure_, tenure);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Tenure> tenure_;
};

}  // namespace hexglass
