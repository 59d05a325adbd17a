#pragma once

#include <thread>

#include "plugin/host.h"
#include "plugin/options.h"

namespace hexglass {

// The options that act while a session runs: those of one run, and the dynamic ones. docs/options.md lists them.
class RunControl {
 public:
  // Casts the session's own votes.
  RunControl(const Log& log, const Options& options, std::shared_ptr<const qnn::Backend> backend);

  void add(const Log& log, const Partition& partition);

  void start_run(const Log& log, const OrtRunOptions* options);
  // The options of the run that a kernel is working for; null if that cannot be told.
  const OrtRunOptions* current_run() const;
  void end_run(const Log& log, const OrtRunOptions* options);
  void set_dynamic_option(const Log& log, std::string_view key, std::string_view value);

 private:
  void apply_adapter(const Log& log, const std::filesystem::path& config);

  PowerVotes votes_;
  const uint32_t default_priority_;
  // Graphs for new shapes arrive during runs.
  std::mutex mutex_;
  uint32_t priority_;
  // Under each name by which a user may know them.
  std::map<std::string, std::shared_ptr<qnn::CompiledGraph>> graphs_;

  mutable std::mutex runs_mutex_;
  // The runs in progress, by the thread that started each.
  std::map<std::thread::id, const OrtRunOptions*> runs_;
};

}  // namespace hexglass
