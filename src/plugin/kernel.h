#pragma once

#include "compiler/plan.h"
#include "plugin/host.h"
#include "plugin/partition_dump.h"
#include "runtime/profiler.h"
#include "runtime/run.h"

namespace hexglass {

// What ONNX Runtime runs in place of the nodes that were claimed together.
class FusedNode : public OrtNodeComputeInfo {
 public:
  // `log` is the session's, and is used only during creation and runs.
  explicit FusedNode(Log log);
  FusedNode(const FusedNode&) = delete;
  FusedNode& operator=(const FusedNode&) = delete;
  virtual ~FusedNode() = default;

 protected:
  // Where each of `names` is among a fused node's `values`.
  static std::vector<size_t> positions_of(const std::vector<std::string>& names,
                                          const std::vector<Ort::ConstValueInfo>& values);

  const Log log_;

 private:
  virtual void compute(const Ort::KernelContext& context) = 0;
};

// What a kernel does besides running its graph.
struct KernelExtras {
  std::shared_ptr<Profiler> profiler;
  // These two may be null.
  std::shared_ptr<PartitionDump> dump;
  std::shared_ptr<qnn::CompiledGraph> saver_graph;
  // If set, a run fails with this sentence.
  std::string why_it_cannot_run;
};

// Runs one compiled partition.
class Kernel : public FusedNode {
 public:
  Kernel(Log log, const Partition& partition, const Ort::ConstNode& fused_node, KernelExtras extras);

 private:
  void compute(const Ort::KernelContext& context) override;
  void dump(const Ort::KernelContext& context, const std::vector<Buffer<void>>& outputs) const;

  std::shared_ptr<qnn::CompiledGraph> graph_;
  std::string description_;
  std::vector<qnn::Endpoint> outputs_;
  // For each endpoint of the partition, its position on the fused node.
  std::vector<size_t> input_positions_;
  std::vector<size_t> output_positions_;
  KernelExtras extras_;
  std::string name_;
  OpOrigins origins_;
  // Of the fused node, which has more inputs than the graph when constants are kept for the dump.
  std::vector<std::string> input_names_;
};

}  // namespace hexglass
