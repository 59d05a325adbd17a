#include "runtime/power.h"

#include <algorithm>
#include <array>

#include "base/parse.h"

namespace hexglass {
namespace {

constexpr auto kModes = std::to_array<PerformanceMode>({
    {},
    {"burst", 0xA0, false, 40, 0x10, 9999},
    {"sustained_high_performance", 0xA0, false, 40},
    {"high_performance", 0x80, false, 100},
    {"balanced", 0x70},
    {"low_balanced", 0x60},
    {"high_power_saver", 0x50},
    {"power_saver", 0x40},
    {"low_power_saver", 0x30},
    {"extreme_power_saver", 0x10, true, 1000, 4},
});

}  // namespace

PerformanceMode parse_performance_mode(std::string_view text) {
  std::vector<std::string> names;
  for (const PerformanceMode& mode : kModes) names.emplace_back(mode.name);
  return *std::ranges::find(kModes, parse_choice(text, names), &PerformanceMode::name);
}

void PowerVotes::vote(const Log& log, const PerformanceMode& mode) {
  using qnn::api::PowerConfig;
  if (mode.voltage_corner == 0) return;
  const qnn::api::VoltageCorners corners{1, mode.voltage_corner, mode.voltage_corner, mode.voltage_corner};
  const qnn::api::ClockVote vote{.scales = mode.scales ? 1U : 0U,
                                 .power_mode = mode.power_mode,
                                 .sleep_latency = mode.sleep_latency,
                                 .bus = corners,
                                 .core = corners};
  std::vector<PowerConfig> configs = {{.option = PowerConfig::clocks, .vote = vote}};
  // Sent with every mode, so that polling ends when burst does. v68 has none.
  if (backend_->chip().arch > 68)
    configs.push_back({.option = PowerConfig::rpc_polling, .microseconds = mode.polling_microseconds});
  send(log, configs);
}

void PowerVotes::vote_latency(const Log& log, uint32_t microseconds) {
  send(log, {{.option = qnn::api::PowerConfig::rpc_latency, .microseconds = microseconds}});
}

// The clocks change only the speed, so a refusal is no reason to fail.
void PowerVotes::send(const Log& log, std::vector<qnn::api::PowerConfig> configs) try {
  if (backend_->library().id() != qnn::api::BackendId::htp) return;
  const std::lock_guard lock(mutex_);
  if (functions_ == nullptr) {
    const qnn::api::PowerFunctions* functions = nullptr;
    backend_->library().call(log, qnn::api::kDeviceGetInfrastructure, &functions);
    check("createPowerConfigId", functions->create_id(backend_->options().device_id, 0, &id_));
    functions_ = functions;
    registration_ = qnn::Owned(nullptr, [functions, id = id_](const Log&) { functions->destroy_id(id); });
  }
  std::vector<const qnn::api::PowerConfig*> list;
  for (qnn::api::PowerConfig& config : configs) {
    if (config.option == qnn::api::PowerConfig::clocks) config.vote.power_id = id_;
    list.push_back(&config);
  }
  list.push_back(nullptr);
  check("setPowerConfig", functions_->set(id_, list.data()));
} catch (const qnn::CallFailed& failure) {
  qnn::log_outcome(log, failure.lines(), qnn::Outcome::recovered);
  log.write(has_warned_.exchange(true) ? Severity::info : Severity::warning,
            "The NPU refuses a power vote, and keeps the clocks that it had." + failure.evidence());
}

void PowerVotes::check(const char* call_name, qnn::api::Status status) const {
  if (status != 0) throw backend_->library().failure(call_name, {status, qnn::take_stray_lines()});
}

}  // namespace hexglass
