#pragma once

#include <chrono>
#include <condition_variable>

namespace hexglass {

// condition_variable::wait() would need the libstdc++ of GCC 12, and Qualcomm's libraries do with that of 11.
template <typename Condition>
void wait_for_condition(std::condition_variable& change, std::unique_lock<std::mutex>& lock, Condition holds) {
  while (!change.wait_for(lock, std::chrono::hours(1), holds)) {
  }
}

}  // namespace hexglass
