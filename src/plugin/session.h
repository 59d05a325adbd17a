#pragma once

#include <mutex>

#include "dump/dumper.h"
#include "plugin/debug_files.h"
#include "plugin/run_control.h"

namespace hexglass {

// What a provider gets from the plugin's factory.
struct Registration {
  std::string name;
  uint32_t host_api_version;
  // Null where the machine has none.
  std::shared_ptr<qnn::SharedMemory> shared_memory;
  Sharing sharing;
};

// What the provider of an application's session shares with its kernels and with the providers of its child sessions.
class Session {
 public:
  // `registration` keeps the factory alive, since the host may unregister the library before it releases the session.
  Session(std::shared_ptr<Registration> registration, const OrtLogger& logger);

  void start(const OrtSessionOptions& session_options);
  // Call with the files of each graph, before any work on it. The first call checks where the session is to write.
  void open_outputs(const std::vector<std::filesystem::path>& inputs);
  // Only for the callbacks in which the logger is known to be alive: creation and runs.
  Log log() const { return host_log(logger_, options.raw_backend_log); }
  // Empty if it can.
  std::string why_it_cannot_run() const;

  // Tells the user what was decided.
  void announce(Plan whole, bool dumps_any_node);
  // Applies `change` to a region of that plan, and writes the files that describe it again.
  void update_report(const std::function<void()>& change);

  const std::shared_ptr<Registration> registration;
  const std::shared_ptr<Outputs> outputs = std::make_shared<Outputs>();
  const std::shared_ptr<Profiler> profiler = std::make_shared<Profiler>();
  Options options;
  bool is_chip_named = false;
  // These are set unless the start failed.
  std::shared_ptr<const qnn::Backend> backend;
  std::unique_ptr<DebugFiles> files;
  std::unique_ptr<RunControl> run_control;
  // Null unless a dump is asked for.
  std::shared_ptr<dump::Dumper> dumper;
  // Empty for a model in memory.
  std::filesystem::path model_path;
  std::once_flag has_warned_of_many_shapes;

 private:
  void start_dump();
  void write_op_trace(const Plan& whole) const;

  const OrtLogger& logger_;
  bool has_opened_outputs_ = false;
  std::mutex report_mutex_;
  // Kept only if it has regions.
  Plan announced_;
};

}  // namespace hexglass
