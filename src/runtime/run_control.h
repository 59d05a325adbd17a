#pragma once

#include "planner/build.h"
#include "runtime/power.h"

namespace hexglass {

struct RunSettings {
  PerformanceMode performance_mode;
  uint32_t rpc_latency = 0;
};

// The value of a run's option; null if it is not set.
using RunOptions = std::function<const char*(const char* key)>;

// An error of `apply` becomes one that names the option.
void with_option_value(std::string_view key, std::string_view value, const std::function<void()>& apply);

// What a session tells the NPU while it runs: votes, priority and adapters. docs/options.md lists the options.
class RunControl {
 public:
  // Casts the session's own votes.
  RunControl(const Log& log, const RunSettings& settings, const qnn::ContextOptions& context,
             std::shared_ptr<const qnn::Backend> backend);

  void add(const Log& log, const BuiltPartition& partition);

  void start_run(const Log& log, const RunOptions& options);
  void end_run(const Log& log, const RunOptions& options);
  void set_performance_mode(const Log& log, std::string_view mode);
  void set_workload_type(const Log& log, std::string_view type);

 private:
  void apply_adapter(const Log& log, const std::filesystem::path& config);

  PowerVotes votes_;
  const uint32_t default_priority_;
  // Held from the start to the end of a run that names an adapter, so that no other run swaps it meanwhile.
  std::mutex adapter_turn_;
  // Graphs for new shapes arrive during runs.
  std::mutex mutex_;
  uint32_t priority_;
  // Under each name by which a user may know them. Their Variants own them.
  std::map<std::string, std::weak_ptr<qnn::CompiledGraph>> graphs_;
};

}  // namespace hexglass
