#include "plugin/provider.h"

#include <algorithm>

#include "plugin/context_nodes.h"
#include "plugin/import.h"
#include "plugin/kernel.h"
#include "session/child_builder.h"

namespace hexglass {
namespace {

ConfigEntries entries_of(const OrtSessionOptions& options) {
  OrtKeyValuePairs* raw = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&options, &raw));
  const auto entries = Ort::KeyValuePairs(raw).GetKeyValuePairs();
  return {entries.begin(), entries.end()};
}

RunOptions lookup_in(const OrtRunOptions* options) {
  return [options](const char* key) {
    return options != nullptr ? Ort::GetApi().GetRunConfigEntry(options, key) : nullptr;
  };
}

void fuse(OrtEpGraphSupportInfo& support, const std::vector<Ort::ConstNode>& all_nodes, const PieceClaim& claim) {
  std::vector<const OrtNode*> nodes;
  for (const NodeId member : claim.nodes) nodes.push_back(all_nodes[member]);
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION,
                                     .drop_constant_initializers = !claim.keeps_weights};
  Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(&support, nodes.data(), nodes.size(), &options));
}

// A node whose claim leads to Compile. Claiming a call to a local function would stop ONNX Runtime from inlining it.
std::optional<NodeId> error_carrier(const Graph& graph, bool may_be_function) {
  std::optional<NodeId> carrier;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!graph.nodes[id].provider.empty()) continue;
    if (!may_be_local_function(graph.nodes[id])) return id;
    if (may_be_function) carrier = id;
  }
  return carrier;
}

// Whether the nodes of a subgraph must stay unclaimed.
bool is_left_alone(const Ort::ConstGraph& source, const Options& options) {
  const Ort::ConstNode parent = source.GetParentNode();
  if (parent == nullptr) return false;
  // ONNX Runtime would write a subgraph's original nodes into a precompiled model. An If can go to the NPU only whole.
  return options.planner.compiler.exports || (!options.planner.allows_cpu_fallback && parent.GetOperatorType() == "If");
}

Branches branches_for(const Options& options) {
  return options.planner.allows_cpu_fallback ? Branches::ignored : Branches::lowered;
}

FusedNode fused_node_of(const Ort::ConstNode& node) {
  const auto names = [](const std::vector<Ort::ConstValueInfo>& values) {
    std::vector<std::string> result;
    for (const Ort::ConstValueInfo& value : values) result.push_back(value != nullptr ? value.GetName() : "");
    return result;
  };
  return {node.GetName(), {names(node.GetInputs()), names(node.GetOutputs())}};
}

void report_failed_start(const std::optional<std::filesystem::path>& report_path, const HostGraph& model,
                         const std::exception_ptr& failure) {
  const auto outputs = std::make_shared<Outputs>();
  for (const std::filesystem::path& input : model.files) outputs->protect(input);
  Reporter({.report_path = report_path}, outputs, nullptr, {}).record(failure, ErrorStage::start);
}

}  // namespace

template <typename Body>
OrtStatus* Provider::recorded(ErrorStage stage, Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return status_after(std::current_exception(), stage);
  }
}

OrtStatus* Provider::status_after(const std::exception_ptr& failure, ErrorStage stage) const noexcept {
  if (builder_ && !is_inherited()) builder_->record(failure, stage);
  // A child's parent throws the failure again, and logs its lines then.
  const bool is_child = builder_ && application_ == nullptr;
  return status_of(failure, is_child ? Log::silent() : log_);
}

Provider::Provider(std::shared_ptr<Plugin> plugin, const OrtSessionOptions& options, const OrtLogger& logger)
    : ProviderCallbacks{{.ort_version_supported = std::min(plugin->host_api_version, kApiWithProfilers)}},
      plugin_(std::move(plugin)),
      log_(host_log(logger)) {
  set_build_callbacks();
  const ConfigEntries entries = entries_of(options);
  const auto token = entries.find(option_prefix(plugin_->registration.name) + kChildTokenKey);
  if (const auto link = token != entries.end() ? plugin_->child_tokens.redeem(token->second) : nullptr) {
    log_ = link->log;
    builder_ = std::make_unique<ChildBuilder>(link);
    return;
  }
  set_run_callbacks();
  try {
    start_application(entries);
  } catch (...) {
    start_failure_ = std::current_exception();
  }
}

void Provider::start_application(const ConfigEntries& entries) {
  Registration& registration = plugin_->registration;
  report_path_ = report_path_in(entries, registration.name);
  Options requested = with_error_fields({ErrorStage::options, ErrorCause::option},
                                        [&] { return parse_options(entries, registration.name); });
  log_.raw_backend = requested.raw_backend_log;
  log_.of_findings = requested.logs_findings ? Severity::warning : Severity::info;
  const OpenChild open_child = [plugin = plugin_, runs = runs_](const ChildModel& model,
                                                                const std::shared_ptr<ChildLink>& link) {
    return std::make_shared<ChildSession>(model, link, plugin->child_tokens, runs);
  };
  Log lasting_log = host_log(*plugin_->process_logger);
  lasting_log.threshold = log_.threshold;
  lasting_log.raw_backend = log_.raw_backend;
  lasting_log.of_findings = log_.of_findings;
  const HostServices host{open_child, lasting_log, [] { return std::make_shared<const Ort::Env>(host_environment()); }};
  auto builder = std::make_unique<ApplicationBuilder>(
      std::make_shared<SharedSession>(log_, std::shared_ptr<Registration>(plugin_, &registration),
                                      start_up(log_, std::move(requested), registration), host));
  application_ = builder.get();
  builder_ = std::move(builder);
}

void Provider::set_build_callbacks() {
  GetName = [](const OrtEp* self) noexcept {
    return static_cast<const Provider*>(self)->plugin_->registration.name.c_str();
  };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return guarded(provider.log_, [&] { provider.get_capability(Ort::ConstGraph(graph), *support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** fused_nodes, size_t count, OrtNodeComputeInfo** kernels,
               OrtNode** context_nodes) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return provider.recorded(ErrorStage::plan, [&] {
      provider.compile({fused_nodes, count}, {kernels, count}, context_nodes);
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    if (qnn::backend_is_inherited()) return;
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp* self, const OrtGraph*) noexcept {
    const ApplicationBuilder* application = static_cast<Provider*>(self)->application_;
    return application != nullptr ? application->compatibility().c_str() : "";
  };
  create_profiler = [](OrtEp* self, HostProfiler** profiler) noexcept {
    const std::unique_ptr<ModelBuilder>& builder = static_cast<Provider*>(self)->builder_;
    return guarded(Log::silent(), [&] {
      *profiler = new_host_profiler(builder ? builder->session()->profiler : std::make_shared<Profiler>());
    });
  };
}

void Provider::set_run_callbacks() {
  OnRunStart = [](OrtEp* self, const OrtRunOptions* options) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return provider.recorded(ErrorStage::run, [&] {
      // The kernels refuse such a run, and a model that has none needs no backend.
      if (provider.is_inherited()) return;
      provider.application().conclude(provider.log_);
      provider.builder_->session()->run_control.start_run(provider.log_, lookup_in(options));
      provider.runs_->start(options);
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions* options, bool) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return provider.recorded(ErrorStage::run, [&] {
      if (provider.is_inherited()) return;
      provider.runs_->end();
      provider.application().session()->run_control.end_run(provider.log_, lookup_in(options));
    });
  };
  SetDynamicOptions = [](OrtEp* self, const char* const* keys, const char* const* values, size_t count) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return provider.recorded(ErrorStage::run, [&] {
      for (size_t i = 0; i < count; ++i) provider.application().set_dynamic_option(provider.log_, keys[i], values[i]);
    });
  };
}

ApplicationBuilder& Provider::application() const {
  if (start_failure_) std::rethrow_exception(start_failure_);
  qnn::check_backend_is_own();
  return *application_;
}

void Provider::get_capability(const Ort::ConstGraph& source, OrtEpGraphSupportInfo& support) {
  if (builder_ && is_left_alone(source, builder_->session()->options)) return;
  HostGraph model;
  std::vector<PieceClaim> claims;
  failure_ = nullptr;
  try {
    model = import_graph(source, builder_ ? branches_for(builder_->session()->options) : Branches::ignored);
    if (start_failure_) std::rethrow_exception(start_failure_);
    claims = builder_->claim(log_, model);
  } catch (...) {
    failure_ = std::current_exception();
    if (start_failure_) report_failed_start(report_path_, model, failure_);
    const Graph& graph = model.graph;
    if (const std::optional<NodeId> carrier = error_carrier(graph, start_failure_ != nullptr)) {
      claims = {{{*carrier}, /*keeps_weights=*/false}};
    } else if (std::ranges::none_of(graph.nodes, may_be_local_function) && graph.parent.empty()) {
      throw;
    }
  }
  const std::vector<Ort::ConstNode> nodes = source.GetNodes();
  for (const PieceClaim& claim : claims) fuse(support, nodes, claim);
}

void Provider::compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels,
                       OrtNode** context_nodes) {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<FusedNode> fused;
  for (const OrtNode* node : fused_nodes) fused.push_back(fused_node_of(Ort::ConstNode(node)));
  const Accepted accepted = builder_->accept(log_, fused);
  const RunFailed on_failure = [this](const std::exception_ptr& failure) {
    return status_after(failure, ErrorStage::run);
  };
  // Nothing is handed over until all is made.
  std::vector<std::unique_ptr<Kernel>> made;
  std::vector<Ort::Node> exported;
  for (const std::shared_ptr<Piece>& piece : accepted.pieces)
    made.push_back(std::make_unique<Kernel>(log_, piece, on_failure));
  for (const ContextNode& node : accepted.context_nodes)
    exported.push_back(host_node_for(node, fused[exported.size()].ports));
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
  for (size_t i = 0; i < exported.size(); ++i) context_nodes[i] = exported[i].release();
}

}  // namespace hexglass
