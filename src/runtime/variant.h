#pragma once

#include <mutex>
#include <utility>

#include "runtime/executor.h"

namespace hexglass {

// A Piece as it is built for one set of input shapes.
class Variant {
 public:
  explicit Variant(std::shared_ptr<Executor> executor) : executor_(std::move(executor)) {}

  // A run holds what it got, so a replaced executor lives until its last run has ended.
  std::shared_ptr<Executor> executor() const {
    const std::lock_guard lock(mutex_);
    return executor_;
  }

  void replace(std::shared_ptr<Executor> executor) {
    const std::lock_guard lock(mutex_);
    // The old one is freed once the lock is released.
    std::swap(executor_, executor);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Executor> executor_;
};

}  // namespace hexglass
