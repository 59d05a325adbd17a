#pragma once

#include <memory>

#include "qnn/context.h"
#include "qnn/marshal.h"

namespace hexglass::qnn {

struct GraphOptions {
  int vtcm_mb = 0;
  // 0 leaves the compiler's effort at its default.
  int optimization_mode = 0;
  int cores = 0;
  bool fp16_precision = false;
  bool clamps_overflow = false;
  bool monolithic_lstm = false;
  bool matmul_lut = true;
  ProfileLevel profile_level = ProfileLevel::off;
  // Where the IR backend writes the graph.
  std::filesystem::path dlc_path;
};

// An input or output of a compiled graph.
struct Endpoint {
  std::string name;
  TensorType tensor;
  // A float32 output whose value went through FP16.
  bool is_widened_half = false;
  // `tensor` is of a wide integer type, and the graph holds it as int32.
  bool is_narrowed = false;
  std::optional<Continuation> continues;

  // What the graph reads or writes.
  TensorType stored() const;
};

struct Endpoints {
  std::vector<Endpoint> inputs, outputs;
};
Endpoints endpoints_of(const Program& program);

// What the backend calls a program's ops and tensors. They are only numbered, since the backend quotes their names when
// it guesses at a culprit, often wrongly.
class Names {
 public:
  explicit Names(const Program& program);

  std::string op(size_t index) const { return fmt::format("{}op{}", prefix_, index); }
  std::string tensor(TensorId id) const {
    return ports_.contains(id) ? ports_.at(id) : fmt::format("{}t{}", prefix_, id);
  }

 private:
  std::string prefix_ = "_";
  std::map<TensorId, std::string> ports_;
};

// Whether a context binary or a DLC has ops with such names, which tells Hexglass's files from those of other tools.
bool has_our_op_names(const std::filesystem::path& file);

// A graph that is ready to run.
class CompiledGraph {
 public:
  // Throws CallFailed if the compiler rejects the program, which spoils the context; and a plain BackendError for a
  // failure that no op can be blamed for. Keeps no reference to the program or its constants.
  CompiledGraph(const Log& log, std::shared_ptr<Context> context, std::string name, const Program& program,
                const GraphOptions& options);
  // A graph of a loaded context. The endpoints are in the order of its tensors.
  CompiledGraph(const Log& log, std::shared_ptr<Context> context, StoredGraph stored, Endpoints endpoints,
                const GraphOptions& options);
  // The graph of `original` again, for a program that differs only in the names of its ports.
  CompiledGraph(std::shared_ptr<CompiledGraph> original, Endpoints endpoints);

  const std::string& name() const { return stored_.name; }
  Context& context() const { return *context_; }
  const std::vector<Endpoint>& inputs() const { return endpoints_.inputs; }
  const std::vector<Endpoint>& outputs() const { return endpoints_.outputs; }
  // The steps that made it.
  const std::vector<Profiled>& preparation() const { return preparation_; }
  // Of those, the time that went into transposing and converting its weights.
  double weights_seconds() const { return weights_seconds_; }

  // Takes one buffer for each endpoint, in order, and trusts their sizes as QNN does. After a reset of the NPU it
  // loads the context again, once, and then throws NpuWasReset.
  Profiled execute(const Log& log, std::span<const void* const> inputs, std::span<void* const> outputs,
                   ProfileLevel level);
  // Swaps in the weights of a LoRA adapter.
  void apply_adapter(const Log& log, const Bytes& adapter);

 private:
  void add_program(const Log& log, const Program& program);
  void retrieve(const Log& log);
  // With a reload of the context, which another of its graphs may have begun.
  void catch_up(const Log& log);
  void send_adapter(const Log& log, const Bytes& adapter) const;
  Profiled execute_once(const Log& log, std::span<const void* const> inputs, std::span<void* const> outputs,
                        ProfileLevel level);

  std::shared_ptr<CompiledGraph> original_;
  std::shared_ptr<Context> context_;
  api::Handle graph_ = nullptr;
  // Of the context, when `graph_` was taken from it.
  int reloads_ = 0;
  bool clamps_overflow_ = false;
  std::optional<Bytes> adapter_;
  Endpoints endpoints_;
  std::vector<Profiled> preparation_;
  double weights_seconds_ = 0;

  // The ports point into one of these two.
  StoredGraph stored_;
  std::deque<TensorDescription> port_descriptions_;
  // The inputs, then the outputs.
  std::vector<api::Tensor> ports_;
};

}  // namespace hexglass::qnn
