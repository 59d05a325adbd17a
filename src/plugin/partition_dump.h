#pragma once

#include <atomic>

#include "compiler/plan.h"
#include "dump/dumper.h"

namespace hexglass {

// Dumps the ONNX nodes of one partition after each of its runs, with inner values from the partition's twin.
class PartitionDump {
 public:
  // Without a `step`, it counts its own runs.
  PartitionDump(std::shared_ptr<dump::Dumper> dumper, const Graph& graph, const Partition& partition,
                std::shared_ptr<const std::atomic<int64_t>> step);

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

  void check_twin(const Log& log, const std::string& name, const Constant& twin, const Constant& result);

  std::shared_ptr<dump::Dumper> dumper_;
  std::vector<Stage> stages_;
  std::shared_ptr<const std::atomic<int64_t>> step_;
  std::atomic<int64_t> runs_ = 0;
  bool has_warned_ = false;
};

}  // namespace hexglass
