#pragma once

#include "runtime/executor.h"
#include "runtime/partition_dump.h"
#include "runtime/profiler.h"
#include "runtime/watcher.h"

namespace hexglass {

// Who else sees the runs of a graph.
struct Onlookers {
  std::shared_ptr<Profiler> profiler;
  // These two may be null.
  std::shared_ptr<PartitionDump> dump;
  std::shared_ptr<qnn::CompiledGraph> saver_graph;
};

// Runs one compiled partition, straight on the host's buffers.
class NpuExecutor final : public Executor {
 public:
  NpuExecutor(const Log& log, const BuiltPartition& partition, const Ports& ports, Onlookers onlookers);

  Findings run(const Log& log, Call& call) override;

 private:
  Findings run_watched(const Log& log, const std::vector<Buffer<const void>>& inputs,
                       std::vector<Buffer<void>> outputs);
  [[noreturn]] void explain(const qnn::CallFailed& failure, const Findings& findings) const;
  void dump(const Log& log, const Call& call, const std::vector<Buffer<void>>& outputs) const;

  // Null if all outputs are empty.
  std::shared_ptr<qnn::CompiledGraph> graph_;
  std::string description_;
  std::vector<qnn::Endpoint> outputs_;
  // For each endpoint of the partition, its position among the ports.
  std::vector<size_t> input_positions_, output_positions_;
  std::optional<Watcher> watcher_;
  // The last of the graph's outputs, if it has one for its sentinels.
  std::optional<TensorType> sentinels_;
  Onlookers onlookers_;
  std::string profiled_name_;
  OpOrigins origins_;
  // All of the Piece's, since a dump shows weights too.
  std::vector<std::string> input_names_;
};

}  // namespace hexglass
