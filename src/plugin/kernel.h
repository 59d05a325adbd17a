#pragma once

#include "compiler/plan.h"
#include "plugin/host.h"
#include "plugin/partition_dump.h"
#include "runtime/run.h"

namespace hexglass {

// Runs one compiled partition as ONNX Runtime's fused node.
class Kernel : public OrtNodeComputeInfo {
 public:
  // `log` is the session's, and is used only during runs. `dump` may be null.
  Kernel(Log log, const Partition& partition, const Ort::ConstNode& fused_node, std::shared_ptr<PartitionDump> dump);

 private:
  void compute(const Ort::KernelContext& context) const;
  void dump(const Ort::KernelContext& context, const std::vector<Buffer<void>>& outputs) const;

  Log log_;
  std::shared_ptr<qnn::CompiledGraph> graph_;
  std::string description_;
  std::vector<qnn::Endpoint> outputs_;
  // For each endpoint of the partition, its position on the fused node.
  std::vector<size_t> input_positions_;
  std::vector<size_t> output_positions_;
  std::shared_ptr<PartitionDump> dump_;
  // Of the fused node, which has more inputs than the graph when constants are kept for the dump.
  std::vector<std::string> input_names_;
};

}  // namespace hexglass
