#include "plugin/provider.h"

#include <algorithm>

#include "base/os.h"
#include "base/text.h"
#include "compiler/summary.h"
#include "lower/custom.h"
#include "plugin/context_nodes.h"
#include "plugin/import.h"
#include "plugin/kernel.h"
#include "plugin/startup.h"
#include "precompiled/compatibility.h"
#include "precompiled/loading.h"

namespace hexglass {
namespace {

void claim(OrtEpGraphSupportInfo& support, const std::vector<Ort::ConstNode>& all_nodes,
           const std::vector<NodeId>& members, bool keeps_constants = false) {
  std::vector<const OrtNode*> nodes;
  for (const NodeId member : members) nodes.push_back(all_nodes[member]);
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION,
                                     .drop_constant_initializers = !keeps_constants};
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

bool is_branch(const Ort::ConstGraph& graph) {
  const Ort::ConstNode parent = graph.GetParentNode();
  return parent != nullptr && parent.GetOperatorType() == "If";
}

size_t partition_index(const Plan& plan, const Ort::ConstNode& fused_node) {
  const std::string output = fused_node.GetOutputs().at(0).GetName();
  for (size_t index = 0; index < plan.partitions.size(); ++index) {
    if (std::ranges::count(plan.partitions[index].outputs(), output, &qnn::Endpoint::name) > 0) return index;
  }
  fail("ONNX Runtime asks for a partition that gives '{}', and Hexglass compiled none.", output);
}

}  // namespace

Provider::Provider(std::shared_ptr<Registration> registration, const OrtSessionOptions& options,
                   const OrtLogger& logger)
    : ProviderCallbacks{{.ort_version_supported = std::min(registration->host_api_version, kApiWithProfilers)}},
      registration_(std::move(registration)),
      logger_(logger) {
  GetName = [](const OrtEp* self) noexcept { return static_cast<const Provider*>(self)->registration_->name.c_str(); };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return guarded(provider.log(), [&] { provider.get_capability(Ort::ConstGraph(graph), *support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** fused_nodes, size_t count, OrtNodeComputeInfo** kernels,
               OrtNode** context_nodes) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return guarded(provider.log(), [&] { provider.compile({fused_nodes, count}, {kernels, count}, context_nodes); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp* self, const OrtGraph*) noexcept {
    return static_cast<Provider*>(self)->compatibility_.c_str();
  };
  create_profiler = [](OrtEp* self, HostProfiler** profiler) noexcept {
    return guarded(Log::silent(), [&] { *profiler = new_host_profiler(static_cast<Provider*>(self)->profiler_); });
  };
  set_run_callbacks();
  try {
    start(options);
  } catch (...) {
    start_failure_ = std::current_exception();
  }
}

void Provider::set_run_callbacks() {
  OnRunStart = [](OrtEp* self, const OrtRunOptions* options) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    const Log log = provider.log();
    return guarded(log, [&] {
      // For the models where it never became clear that the last question had been asked.
      provider.announce();
      provider.run_control().start_run(log, options);
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions* options, bool) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    const Log log = provider.log();
    return guarded(log, [&] { provider.run_control().end_run(log, options); });
  };
  SetDynamicOptions = [](OrtEp* self, const char* const* keys, const char* const* values, size_t count) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    const Log log = provider.log();
    return guarded(log, [&] {
      for (size_t i = 0; i < count; ++i) provider.run_control().set_dynamic_option(log, keys[i], values[i]);
    });
  };
}

RunControl& Provider::run_control() {
  if (start_failure_) std::rethrow_exception(start_failure_);
  return *run_control_;
}

void Provider::start(const OrtSessionOptions& session_options) {
  OrtKeyValuePairs* raw_entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session_options, &raw_entries));
  const auto entries = Ort::KeyValuePairs(raw_entries).GetKeyValuePairs();
  options_ = parse_options({entries.begin(), entries.end()}, registration_->name);
  options_.compiler.context.shared_memory = registration_->shared_memory;
  if (options_.compiler.context.runs_on_shared_memory && !registration_->shared_memory) {
    log().write(qnn::kIsSimulator ? Severity::info : Severity::warning,
                "The option 'enable_htp_shared_memory_allocator' does nothing here, since there is no libcdsprpc.so.");
  }
  is_chip_named_ = requested_chip(options_).has_value();
  backend_ = start_backend(log(), options_, registration_->sharing);
  fit_to_backend(options_, *backend_);
  profiler_->configure(log(), *backend_, options_.profiling);
  files_ = std::make_unique<DebugFiles>(log(), options_, *backend_);
  run_control_ = std::make_unique<RunControl>(log(), options_, backend_);
  if (options_.compiler.exports) {
    exporter_ = std::make_unique<Exporter>(options_.exporting, options_.compiler, registration_->sharing);
    compatibility_ = compatibility_text(*backend_, options_.exporting.targets);
  }
  start_dump();
}

void Provider::start_dump() {
  const std::optional<dump::Settings> settings =
      dump::parse_settings(os::environment_with_prefix(dump::kVariablePrefix));
  if (!settings) return;
  try {
    dumper_ = std::make_shared<dump::Dumper>(*settings, registration_->name);
  } catch (const std::runtime_error& error) {
    fail("The dump that the {}* variables ask for cannot start: {}.", dump::kVariablePrefix, error.what());
  }
  options_.compiler.values_to_tap = [dumper = dumper_](const Node& node) {
    return dumper->settings().values_to_read(node);
  };
}

void Provider::get_capability(const Ort::ConstGraph& source, OrtEpGraphSupportInfo& support) {
  // An If can go to the NPU only whole, so the nodes in its branches must stay unclaimed.
  const bool takes_branches = !options_.compiler.allows_cpu_fallback;
  if (takes_branches && is_branch(source)) return;
  // ONNX Runtime would write a subgraph's original nodes into the precompiled model.
  if (exporter_ && source.GetParentNode() != nullptr) return;
  Graph graph;
  failure_ = nullptr;
  try {
    graph = import_graph(source, takes_branches);
    if (start_failure_) std::rethrow_exception(start_failure_);
    if (graph.parent.empty()) {
      model_path_ = source.GetModelPath();
      graph_name_ = source.GetName();
    }
    files_->write_input_graph(source.GetName(), graph);
    assign_package_ops(graph, backend_->package_ops());
    plan(graph);
  } catch (...) {
    failure_ = std::current_exception();
    const std::optional<NodeId> carrier = error_carrier(graph, start_failure_ != nullptr);
    if (carrier) return claim(support, source.GetNodes(), {*carrier});
    if (std::ranges::any_of(graph.nodes, may_be_local_function) || !graph.parent.empty()) return;
    throw;
  }
  const std::vector<Ort::ConstNode> nodes = source.GetNodes();
  dumps_.clear();
  for (const Partition& partition : ledger_.latest().partitions) {
    const auto dump = dumper_ && ledger_.latest().binaries.empty()
                          ? std::make_shared<PartitionDump>(dumper_, graph, partition)
                          : nullptr;
    dumps_.push_back(dump && !dump->is_empty() ? dump : nullptr);
    claim(support, nodes, partition.nodes, /*keeps_constants=*/dumps_.back() && dumper_->settings().reads_inputs());
  }
  // With nothing claimed, no Compile follows.
  const bool is_last_word = !ledger_.expects_more() && std::ranges::none_of(graph.nodes, may_be_local_function);
  if (ledger_.latest().partitions.empty() && is_last_word) announce();
}

void Provider::plan(const Graph& graph) {
  qnn::ProfileLevel& level = options_.compiler.graph.profile_level;
  level = std::max(level, profiler_->level());
  options_.compiler.is_export_closed = exporter_ && exporter_->has_written();
  const bool is_precompiled =
      std::ranges::any_of(graph.nodes, [](const Node& node) { return is_context_node(node) && node.provider.empty(); });
  ledger_.record(graph, is_precompiled ? load(graph) : compile_graph(log(), backend_, options_.compiler, graph, memo_));
  if (!graph.parent.empty()) return;
  const Plan whole = ledger_.whole_model();
  files_->write_report(whole, *backend_);
  if (!ledger_.expects_more()) check(whole);
}

Plan Provider::load(const Graph& graph) {
  if (exporter_) fail("The option 'ep.context_enable' is set, but the model is precompiled already.");
  const PrecompiledModel model(log(), backend_->system(), graph, context_path().parent_path());
  const std::optional<qnn::Chip> chip = model.chip();
  if (qnn::kIsSimulator && !is_chip_named_ && chip && chip->soc_model != backend_->chip().soc_model) {
    backend_ = backend_->for_chip(log(), *chip);
    options_.compiler.graph.vtcm_mb = chip->vtcm_mb;
  }
  // What the binaries are is wanted most when they do not load.
  files_->write_report({.binaries = model.binaries()}, *backend_);
  return model.load(log(), backend_, options_.compiler,
                    options_.exporting.joins_group ? &registration_->sharing : nullptr);
}

std::filesystem::path Provider::context_path() const {
  if (!options_.context_file_path.empty()) return options_.context_file_path;
  return model_path_.empty() ? std::filesystem::path(graph_name_ + ".onnx").filename() : model_path_;
}

std::string Provider::why_it_cannot_run() const {
  if (options_.compiler.context.is_prepare_only) {
    return "This session only writes a precompiled model (option 'enable_htp_prepare_only'). Load that model to run "
           "it.";
  }
  if (backend_->library().id() == qnn::api::BackendId::ir) {
    return "This session only writes DLC files (option 'skip_backend_op_validation').";
  }
  if (qnn::kIsSimulator && options_.compiler.graph.cores > 1) {
    return "The simulator gives no result for a graph of several cores (option 'htp_num_cores').";
  }
  return "";
}

void Provider::check(const Plan& whole) const {
  const std::set<std::string>& known = ledger_.node_names();
  for (const std::string& name : options_.compiler.cpu_nodes) {
    if (known.contains(name)) continue;
    fail(
        "The option 'cpu_nodes' names '{}', which is not in the graph.{} ONNX Runtime's optimisations merge and rename "
        "nodes; "
        "the option report_path lists those that remain.",
        name, did_you_mean(name, {known.begin(), known.end()}));
  }

  const bool is_strict = !options_.compiler.allows_cpu_fallback;
  std::string message = options_.fails_on_compile_error ? compile_errors(whole) : "";
  if (const std::string refusals = is_strict ? refusal_errors(whole) : ""; !refusals.empty()) {
    message += fmt::format("{}These nodes cannot run on the NPU:\n{}", message.empty() ? "" : "\n", refusals);
  }
  if (message.empty()) return;
  qnn::BackendLines lines;
  for (const CompileFailure& failure : whole.failures)
    lines.insert(lines.end(), failure.lines.begin(), failure.lines.end());
  throw qnn::BackendError(fmt::format("{}\nTo run such nodes on the CPU instead, allow CPU fallback: remove {}.",
                                      message, is_strict ? "session.disable_cpu_ep_fallback" : "on_compile_error=fail"),
                          lines);
}

void Provider::compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels,
                       OrtNode** context_nodes) {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<std::unique_ptr<Kernel>> made;
  std::vector<Partition> accepted;
  const std::string obstacle = why_it_cannot_run();
  for (const OrtNode* node : fused_nodes) {
    const Ort::ConstNode fused(node);
    const size_t index = partition_index(ledger_.latest(), fused);
    Partition& partition = ledger_.latest().partitions[index];
    partition.name = fused.GetName();
    const KernelExtras extras{profiler_, dumps_[index], files_->write_partition(log(), partition.name, partition),
                              obstacle};
    made.push_back(std::make_unique<Kernel>(log(), partition, fused, extras));
    if (obstacle.empty()) run_control_->add(partition);
    if (exporter_) accepted.push_back(partition);
    dumps_any_node_ = dumps_any_node_ || dumps_[index];
  }
  std::vector<Ort::Node> exported;
  if (exporter_) {
    for (const ContextNode& node : exporter_->write(log(), backend_, accepted, context_path())) {
      exported.push_back(host_node_for(node, Ort::ConstNode(fused_nodes[exported.size()])));
    }
  }
  ledger_.confirm(/*keeps_graphs=*/obstacle.empty());
  if (!ledger_.expects_more()) announce();
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
  for (size_t i = 0; i < exported.size(); ++i) context_nodes[i] = exported[i].release();
}

void Provider::announce() {
  // A model with no node to carry the error gets this far.
  if (start_failure_) std::rethrow_exception(start_failure_);
  std::call_once(announced_, [this] {
    const Plan whole = ledger_.whole_model();
    memo_.clear();
    if (exporter_) exporter_->close_group(log(), context_path());
    files_->write_op_trace(model_path_, whole, *backend_);
    for (const std::string& warning : options_.warnings) log().write(Severity::warning, warning);
    if (options_.profiling.level != qnn::ProfileLevel::off && !profiler_->has_destination()) {
      log().write(
          Severity::warning,
          "The option 'profiling_level' does nothing without 'profiling_file_path' or ONNX Runtime's own profiling.");
    }
    for (const CompileFailure& failure : whole.failures)
      qnn::log_outcome(log(), failure.lines, qnn::Outcome::recovered);
    if (const std::string warning = fallback_warning(whole); !warning.empty()) log().write(Severity::warning, warning);
    if (whole.scale_warning) log().write(Severity::warning, *whole.scale_warning);
    if (dumper_ && !dumps_any_node_) {
      log().write(Severity::warning,
                  fmt::format("The {}* variables select no node that is on the NPU, so nothing will be dumped. "
                              "The option report_path lists the nodes. A precompiled model has none to show.",
                              dump::kVariablePrefix));
    }
  });
}

}  // namespace hexglass
