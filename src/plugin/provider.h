#pragma once

#include "plugin/child_session.h"
#include "plugin/host_profiler.h"
#include "session/application_builder.h"

namespace hexglass {

// What a provider gets from the plugin's factory.
struct Plugin {
  Registration registration;
  uint32_t host_api_version;
  const OrtLogger* process_logger;
  ChildTokens child_tokens;
};

// ONNX Runtime's callbacks for one session, an application's or a child's, passed on to its ModelBuilder.
//
// ONNX Runtime swallows an error from GetCapability, and Python retries on the CPU after one from CreateEp. So a fatal
// error is kept, one node is claimed, and Compile returns the error.
class Provider : public ProviderCallbacks {
 public:
  // `plugin` keeps the factory alive, since the host may unregister the library before it releases the session.
  Provider(std::shared_ptr<Plugin> plugin, const OrtSessionOptions& options, const OrtLogger& logger);

  // Whether it started in a process that this one was forked from. It is then never freed.
  bool is_inherited() const { return qnn::backend_is_inherited() && builder_; }

 private:
  void set_build_callbacks();
  void set_run_callbacks();
  void start_application(const ConfigEntries& entries);
  void get_capability(const Ort::ConstGraph& source, OrtEpGraphSupportInfo& support);
  void compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels,
               OrtNode** context_nodes);
  // Throws what stopped the session's start, if anything did.
  ApplicationBuilder& application() const;
  OrtStatus* status_after(const std::exception_ptr& failure, ErrorStage stage) const noexcept;
  template <typename Body>
  OrtStatus* recorded(ErrorStage stage, Body body) noexcept;

  const std::shared_ptr<Plugin> plugin_;
  // Only for the callbacks in which the host's logger is known to be alive: creation and runs.
  Log log_;
  // Null if the start failed.
  std::unique_ptr<ModelBuilder> builder_;
  // The same, unless this is a child.
  ApplicationBuilder* application_ = nullptr;
  const std::shared_ptr<ActiveRuns> runs_ = std::make_shared<ActiveRuns>();
  std::exception_ptr start_failure_;
  // Where a failed start is reported.
  std::optional<std::filesystem::path> report_path_;
  // Of the latest GetCapability.
  std::exception_ptr failure_;
};

}  // namespace hexglass
