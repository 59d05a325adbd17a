#pragma once

#include "compiler/plan.h"
#include "plugin/host.h"

namespace hexglass {

// Runs one compiled partition as ONNX Runtime's fused node.
class Kernel : public OrtNodeComputeInfo {
 public:
  // `log` is the session's, and is used only during runs.
  Kernel(Log log, const Partition& partition, const Ort::ConstNode& fused_node);

 private:
  void compute(const Ort::KernelContext& context) const;

  Log log_;
  std::shared_ptr<qnn::CompiledGraph> graph_;
  std::string description_;
  // For each endpoint of the graph, its position on the fused node.
  std::vector<size_t> input_positions_;
  std::vector<size_t> output_positions_;
};

}  // namespace hexglass
