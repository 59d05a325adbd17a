#pragma once

#include <atomic>

#include "qnn/backend.h"
#include "qnn/device_api.h"

namespace hexglass {

struct PerformanceMode {
  std::string_view name = "default";
  // 0 casts no vote.
  uint32_t voltage_corner = 0;
  bool scales = true;
  uint32_t sleep_latency = 1000;
  uint32_t power_mode = 0x10;
  uint32_t polling_microseconds = 0;
};

// An Error says what the value must be.
PerformanceMode parse_performance_mode(std::string_view text);

// A session's votes for the NPU's clocks and for the latency of calls to it. They end with the session.
class PowerVotes {
 public:
  explicit PowerVotes(std::shared_ptr<const qnn::Backend> backend) : backend_(std::move(backend)) {}

  void vote(const Log& log, const PerformanceMode& mode);
  void vote_latency(const Log& log, uint32_t microseconds);

 private:
  void send(const Log& log, std::vector<qnn::api::PowerConfig> configs);
  void check(const char* call_name, qnn::api::Status status) const;

  std::shared_ptr<const qnn::Backend> backend_;
  std::atomic<bool> has_warned_ = false;
  std::mutex mutex_;
  // Null until the first vote.
  const qnn::api::PowerFunctions* functions_ = nullptr;
  uint32_t id_ = 0;
  qnn::Owned registration_;
};

}  // namespace hexglass
