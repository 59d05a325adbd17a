#pragma once

#include <future>

#include "plugin/child_session.h"
#include "plugin/kernel.h"

namespace hexglass {

// Runs a region as ONNX Runtime's fused node, with a child session for each set of input shapes.
class RegionKernel : public FusedNode {
 public:
  RegionKernel(std::shared_ptr<Session> session, std::shared_ptr<RegionPlan> plan, Opsets opsets,
               const Ort::ConstNode& fused_node);

 private:
  // Null where the CPU is to run those shapes.
  using Child = std::shared_ptr<ChildSession>;

  void compute(const Ort::KernelContext& context) override;
  Child on_npu(const Ort::KernelContext& context);
  Child compile(const Ort::KernelContext& context);
  Child on_cpu(const Ort::KernelContext& context);
  void announce(const std::vector<RegionInput>& inputs, const Plan& plan);
  void exceed_limit(const Ort::KernelContext& context);

  std::vector<Ort::ConstValue> inputs_of(const Ort::KernelContext& context) const;
  // The inputs for which a child is made: all but the weights.
  std::vector<RegionInput> signature_of(const Ort::KernelContext& context) const;

  const std::shared_ptr<Session> session_;
  const std::shared_ptr<RegionPlan> plan_;
  const Region& region_;
  const Opsets opsets_;
  const std::string name_, description_;
  // For each input and output of the region, its position on the fused node.
  std::vector<size_t> input_positions_, output_positions_;

  // Never held during a compile, so that runs of known shapes do not wait for one.
  std::mutex mutex_;
  std::map<std::vector<RegionInput>, std::shared_future<Child>> children_;
  // The shapes for which no child could be made. They run on the CPU without another try.
  std::set<std::vector<RegionInput>> unbuildable_;
  std::set<std::string> warnings_;
  std::atomic<int> compiles_ = 0;
  std::once_flag has_exceeded_limit_;

  std::mutex cpu_mutex_;
  // By the ranks of the inputs.
  std::map<std::vector<size_t>, Child> cpu_children_;

  std::mutex dump_mutex_;
  const std::shared_ptr<std::atomic<int64_t>> dump_step_ = std::make_shared<std::atomic<int64_t>>(-1);
};

}  // namespace hexglass
