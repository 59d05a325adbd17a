#pragma once

#include <mutex>

#include "compiler/compiler.h"
#include "plugin/child_session.h"
#include "plugin/host_profiler.h"
#include "plugin/kernel.h"
#include "plugin/ledger.h"

namespace hexglass {

// The execution provider of one session: an application's, or a child that a region makes for one set of shapes.
//
// ONNX Runtime swallows an error from GetCapability, and Python retries on the CPU after one from CreateEp. So a fatal
// error is kept, one node is claimed, and Compile returns the error.
class Provider : public ProviderCallbacks {
 public:
  Provider(std::shared_ptr<Registration> registration, const OrtSessionOptions& options, const OrtLogger& logger);

  // Whether it started in a process that this one was forked from. It is then never freed.
  bool is_inherited() const { return qnn::backend_is_inherited() && session_->backend; }

 private:
  void set_run_callbacks();
  void start(const OrtSessionOptions& session_options);
  void get_capability(const Ort::ConstGraph& source, OrtEpGraphSupportInfo& support);
  void prepare_dumps(const Graph& graph);
  void claim_all(const Ort::ConstGraph& source, const Graph& graph, OrtEpGraphSupportInfo& support);
  // Empty where nothing needs one.
  std::string checked_fingerprint(const Graph& graph, bool is_precompiled) const;
  void plan(const Graph& graph);
  Plan load(const Graph& graph);
  void check(const Plan& whole) const;
  void compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels,
               OrtNode** context_nodes);
  std::unique_ptr<FusedNode> kernel_for(const Ort::ConstNode& fused, std::vector<Partition>& accepted);
  // The path after which a precompiled model's binary is named, or beside which it lies.
  std::filesystem::path context_path() const;
  // Where ONNX Runtime will write the precompiled model, and where its binary goes.
  ExportPaths export_paths() const;
  // Tells the user what was decided, once.
  void announce();
  RunControl& run_control();
  Log log() const { return session_->log(); }

  // Null for the application's session.
  const std::shared_ptr<ChildOrder> order_ = ChildOrder::current();
  const std::shared_ptr<Session> session_;
  CompilerSettings settings_;
  std::exception_ptr start_failure_;
  std::exception_ptr failure_;
  std::string graph_name_;
  Opsets opsets_;
  CompilationMemo memo_;
  Ledger ledger_;
  std::once_flag announced_;
  // Null unless a precompiled model is asked for.
  std::unique_ptr<Exporter> exporter_;
  std::string compatibility_;
  // For each partition of the latest plan; null where no node is dumped.
  std::vector<std::shared_ptr<PartitionDump>> dumps_;
  bool dumps_any_node_ = false;
  int kernel_count_ = 0;
};

}  // namespace hexglass
