#pragma once

#include <mutex>

#include "compiler/compiler.h"
#include "plugin/debug_files.h"
#include "plugin/host_profiler.h"
#include "plugin/ledger.h"
#include "plugin/partition_dump.h"
#include "plugin/run_control.h"

namespace hexglass {

// What a provider gets from the plugin's factory.
struct Registration {
  std::string name;
  uint32_t host_api_version;
  // Null where the machine has none.
  std::shared_ptr<qnn::SharedMemory> shared_memory;
  Sharing sharing;
};

// The execution provider of one session.
//
// ONNX Runtime swallows an error from GetCapability, and Python retries on the CPU after one from CreateEp. So a fatal
// error is kept, one node is claimed, and Compile returns the error.
class Provider : public ProviderCallbacks {
 public:
  // `registration` keeps the factory alive, since the host may unregister the library before it releases the session.
  Provider(std::shared_ptr<Registration> registration, const OrtSessionOptions& options, const OrtLogger& logger);

 private:
  void set_run_callbacks();
  void start(const OrtSessionOptions& session_options);
  void start_dump();
  void get_capability(const Ort::ConstGraph& source, OrtEpGraphSupportInfo& support);
  void plan(const Graph& graph);
  Plan load(const Graph& graph);
  void check(const Plan& whole) const;
  void compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels,
               OrtNode** context_nodes);
  // The path after which a precompiled model's binary is named, or beside which it lies.
  std::filesystem::path context_path() const;
  std::string why_it_cannot_run() const;
  // Tells the user what was decided, once.
  void announce();
  RunControl& run_control();
  Log log() const { return host_log(logger_, options_.raw_backend_log); }

  std::shared_ptr<Registration> registration_;
  const OrtLogger& logger_;
  Options options_;
  bool is_chip_named_ = false;
  std::shared_ptr<const qnn::Backend> backend_;
  std::exception_ptr start_failure_;
  std::exception_ptr failure_;
  // The path is empty for a model in memory.
  std::filesystem::path model_path_;
  std::string graph_name_;
  CompilationMemo memo_;
  Ledger ledger_;
  std::once_flag announced_;
  const std::shared_ptr<Profiler> profiler_ = std::make_shared<Profiler>();
  // These are set unless the start failed.
  std::unique_ptr<DebugFiles> files_;
  std::unique_ptr<RunControl> run_control_;
  // Null unless a precompiled model is asked for.
  std::unique_ptr<Exporter> exporter_;
  std::string compatibility_;
  // Null unless a dump is asked for.
  std::shared_ptr<dump::Dumper> dumper_;
  // For each partition of the latest plan; null where no node is dumped.
  std::vector<std::shared_ptr<PartitionDump>> dumps_;
  bool dumps_any_node_ = false;
};

}  // namespace hexglass
