#pragma once

#include "base/os.h"
#include "base/outputs.h"
#include "qnn/profile.h"

namespace hexglass {

struct ProfilerSettings {
  qnn::ProfileLevel level = qnn::ProfileLevel::off;
  std::optional<std::filesystem::path> csv_path;
  bool lists_source_nodes = false;
};

// The ONNX nodes behind each op of a graph, by the op's name.
using OpOrigins = std::map<std::string, std::vector<std::string>>;

// Takes a session's profile events to the CSV file, to Qualcomm's log beside it, and to whoever listens.
class Profiler {
 public:
  using Listener = std::function<void(const std::string& graph, const qnn::Profiled&)>;

  void configure(ProfilerSettings settings, std::shared_ptr<const Outputs> outputs);
  // Checks both files, and then starts them.
  void open(const Log& log, const qnn::Backend& backend);

  // At least `basic` while anyone listens.
  qnn::ProfileLevel level() const;
  bool has_destination() const;
  void record(const Log& log, const std::string& graph, qnn::Profiled step, const OpOrigins& origins);

  void listen(const void* owner, Listener listener);
  void stop_listening(const void* owner);

 private:
  void add_rows(std::string_view rows);

  mutable std::mutex mutex_;
  ProfilerSettings settings_;
  std::shared_ptr<const Outputs> outputs_;
  // A pipe stays open, since its reader would stop at the first close.
  std::optional<os::Appender> stream_;
  std::optional<qnn::ProfileFile> file_;
  std::map<const void*, Listener> listeners_;
};

// "US", "CYCLES"
std::string_view unit_name(const qnn::Event& event);

}  // namespace hexglass
