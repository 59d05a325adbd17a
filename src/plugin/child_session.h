#pragma once

#include <atomic>

#include "plugin/child_model.h"
#include "plugin/session.h"

namespace hexglass {

// What passes between a region and the provider of a child session that it makes.
struct ChildOrder {
  std::shared_ptr<Session> session;
  // Goes before the names of its partitions.
  std::string name;
  // Counts the region's runs, whatever their shapes.
  std::shared_ptr<const std::atomic<int64_t>> dump_step;

  // The provider leaves these.
  Plan plan;
  std::exception_ptr failure;

  // The order that this thread is placing, if any. ONNX Runtime hands a provider nothing but text.
  static std::shared_ptr<ChildOrder> current();
};

// A session of ONNX Runtime that runs a region.
class ChildSession {
 public:
  // With an order it is for these inputs' shapes, on the NPU. Without, it is for any of their ranks, on the CPU.
  ChildSession(const Region& region, const Opsets& opsets, const std::vector<Ort::ConstValue>& inputs,
               const std::shared_ptr<ChildOrder>& order);

  // `fed` are the inputs for which is_fed holds, and `positions` say where each output goes in `context`. The
  // parent's run options, which may be null, let RunOptions.terminate stop the child.
  void run(const OrtRunOptions* parent_options, const std::vector<const OrtValue*>& fed,
           const Ort::KernelContext& context, const std::vector<size_t>& positions);

 private:
  Ort::Session session_{nullptr};
  // They point into the region.
  std::vector<const char*> input_names_, output_names_;
  // Where it is known, the result is written straight to its place.
  std::vector<std::optional<Shape>> output_shapes_;
};

}  // namespace hexglass
