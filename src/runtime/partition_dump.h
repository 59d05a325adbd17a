#pragma once

#include <atomic>

#include "dump/dumper.h"
#include "planner/build.h"

namespace hexglass {

// Dumps the ONNX nodes of one partition after each of its runs, with inner values from the partition's tapped copy.
class PartitionDump {
 public:
  // Without a `step`, it counts its own runs.
  PartitionDump(std::shared_ptr<dump::Dumper> dumper, const Graph& graph, const BuiltPartition& partition,
                std::shared_ptr<const std::atomic<int64_t>> step);

  const dump::Settings& settings() const { return dumper_->settings(); }
  bool is_empty() const;

  using Values = std::map<std::string, Constant>;
  // `inputs` are all that the partition reads, constants included, and `results` are what the session got from it.
  void run(const Log& log, Values inputs, const Values& results);

 private:
  struct Stage {
    // Null if the stage has nothing to compute.
    std::shared_ptr<qnn::CompiledGraph> graph;
    std::vector<dump::DumpedNode> nodes;
    // The values that no later stage needs.
    std::vector<std::string> expiring;
  };

  void check_copy(const Log& log, const std::string& name, const Constant& copy, const Constant& result);

  std::shared_ptr<dump::Dumper> dumper_;
  std::vector<Stage> stages_;
  std::shared_ptr<const std::atomic<int64_t>> step_;
  std::atomic<int64_t> runs_ = 0;
  bool has_warned_ = false;
};

}  // namespace hexglass
