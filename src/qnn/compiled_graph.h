#pragma once

#include <memory>

#include "qnn/backend.h"
#include "qnn/marshal.h"
#include "qnn/profile.h"

namespace hexglass::qnn {

struct GraphOptions {
  int vtcm_mb = 0;
  // 0 leaves the compiler's effort at its default.
  int optimization_mode = 0;
  bool fp16_precision = false;
  bool wants_estimate = false;
};

// An input or output of a compiled graph.
struct Endpoint {
  std::string name;
  TensorType tensor;
  // A float32 output whose value went through FP16.
  bool is_widened_half = false;
};

// A finalized graph in a context of its own, so that a graph that fails spoils no other.
class CompiledGraph {
 public:
  // Throws CallFailed if the compiler rejects the program, and a plain BackendError for a failure that no op can be
  // blamed for. Keeps no reference to the program or its constants.
  CompiledGraph(const Log& log, std::shared_ptr<const Backend> backend, const Program& program,
                const GraphOptions& options);

  const std::vector<Endpoint>& inputs() const { return inputs_; }
  const std::vector<Endpoint>& outputs() const { return outputs_; }
  const std::optional<Estimate>& estimate() const { return estimate_; }

  // Takes one buffer for each endpoint, in order, and trusts their sizes as QNN does. Runs take turns.
  void execute(const Log& log, std::span<const void* const> inputs, std::span<void* const> outputs);

 private:
  void add_program(const Log& log, const Program& program);

  std::shared_ptr<const Backend> backend_;
  Owned context_;
  api::Handle graph_ = nullptr;
  std::vector<Endpoint> inputs_;
  std::vector<Endpoint> outputs_;
  std::optional<Estimate> estimate_;

  std::mutex run_mutex_;
  std::deque<TensorDescription> port_descriptions_;
  // The inputs, then the outputs.
  std::vector<api::Tensor> ports_;
};

}  // namespace hexglass::qnn
