#pragma once

#include <mutex>

#include "compiler/compiler.h"
#include "plugin/host.h"
#include "plugin/ledger.h"
#include "plugin/options.h"
#include "plugin/partition_dump.h"

namespace hexglass {

// The execution provider of one session.
//
// ONNX Runtime swallows an error from GetCapability, and Python retries on the CPU after one from CreateEp. So a fatal
// error is kept, one node is claimed, and Compile returns the error.
class Provider : public OrtEp {
 public:
  // Keeps `factory` alive, since the host may unregister the library before it releases the session.
  Provider(std::shared_ptr<const void> factory, std::string name, const OrtSessionOptions& options,
           const OrtLogger& logger);

 private:
  void start(const OrtSessionOptions& session_options);
  void start_dump();
  void get_capability(const Ort::ConstGraph& source, OrtEpGraphSupportInfo& support);
  void plan(const Graph& graph);
  void check(const Plan& whole) const;
  void compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels);
  // Tells the user what was decided, once.
  void announce();
  Log log() const { return host_log(logger_, options_.raw_backend_log); }

  std::shared_ptr<const void> factory_;
  std::string name_;
  const OrtLogger& logger_;
  Options options_;
  std::shared_ptr<const qnn::Backend> backend_;
  std::exception_ptr start_failure_;
  std::exception_ptr failure_;
  CompilationMemo memo_;
  Ledger ledger_;
  std::once_flag announced_;
  // Null unless a dump is asked for.
  std::shared_ptr<dump::Dumper> dumper_;
  // For each partition of the latest plan; null where no node is dumped.
  std::vector<std::shared_ptr<PartitionDump>> dumps_;
  bool dumps_any_node_ = false;
};

}  // namespace hexglass
