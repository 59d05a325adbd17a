#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "plugin/host.h"

namespace hexglass {

// The runs of an application's session that are in progress. ONNX Runtime shows a run's options to the provider, but
// not to its kernels.
class ActiveRuns {
 public:
  void start(const OrtRunOptions* options) {
    const std::lock_guard lock(mutex_);
    runs_[std::this_thread::get_id()] = options;
  }

  void end() {
    const std::lock_guard lock(mutex_);
    runs_.erase(std::this_thread::get_id());
  }

  // The options of the run that a kernel is working for; null if that cannot be told.
  const OrtRunOptions* current() const {
    const std::lock_guard lock(mutex_);
    // With parallel execution a kernel may run on a thread of the pool, and its run is then known only if it is alone.
    const auto run = runs_.size() == 1 ? runs_.begin() : runs_.find(std::this_thread::get_id());
    return run != runs_.end() ? run->second : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  // By the thread that started each.
  std::map<std::thread::id, const OrtRunOptions*> runs_;
};

}  // namespace hexglass
