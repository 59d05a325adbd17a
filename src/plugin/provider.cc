#include "plugin/provider.h"

#include <algorithm>

#include "base/text.h"
#include "compiler/summary.h"
#include "lower/custom.h"
#include "plugin/context_nodes.h"
#include "plugin/import.h"
#include "plugin/region_kernel.h"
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

bool gives(const Partition& partition, const std::string& output) {
  return std::ranges::count(partition.outputs(), output, &qnn::Endpoint::name) > 0;
}

bool gives(const Region& region, const std::string& output) {
  return std::ranges::any_of(region.outputs, [&](ValueId id) { return region.graph.values[id].name == output; });
}

// The parent has placed the nodes by name, and the edges of a region are not the model's.
CompilerSettings settings_for_child(CompilerSettings settings) {
  settings.cpu_nodes.clear();
  settings.cpu_op_types.clear();
  settings.offloads_io_quantization = false;
  settings.defers = false;
  return settings;
}

}  // namespace

Provider::Provider(std::shared_ptr<Registration> registration, const OrtSessionOptions& options,
                   const OrtLogger& logger)
    : ProviderCallbacks{{.ort_version_supported = std::min(registration->host_api_version, kApiWithProfilers)}},
      session_(order_ ? order_->session : std::make_shared<Session>(std::move(registration), logger)) {
  GetName = [](const OrtEp* self) noexcept {
    return static_cast<const Provider*>(self)->session_->registration->name.c_str();
  };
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
    if (qnn::backend_is_inherited()) return;
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<FusedNode*>(kernel);
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp* self, const OrtGraph*) noexcept {
    return static_cast<Provider*>(self)->compatibility_.c_str();
  };
  create_profiler = [](OrtEp* self, HostProfiler** profiler) noexcept {
    return guarded(Log::silent(),
                   [&] { *profiler = new_host_profiler(static_cast<Provider*>(self)->session_->profiler); });
  };
  if (order_) {
    settings_ = settings_for_child(session_->options.compiler);
    return;
  }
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
      // The kernels refuse such a run, and a model that has none needs no backend.
      if (provider.is_inherited()) return;
      // For the models where it never became clear that the last question had been asked.
      provider.announce();
      provider.run_control().start_run(log, options);
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions* options, bool) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    const Log log = provider.log();
    return guarded(log, [&] {
      if (!provider.is_inherited()) provider.run_control().end_run(log, options);
    });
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
  qnn::check_backend_is_own();
  return *session_->run_control;
}

void Provider::start(const OrtSessionOptions& session_options) {
  session_->start(session_options);
  const Options& options = session_->options;
  settings_ = options.compiler;
  if (!settings_.exports) return;
  exporter_ =
      std::make_unique<Exporter>(options.exporting, settings_, session_->registration->sharing, session_->outputs);
  compatibility_ = compatibility_text(*session_->backend, options.exporting.targets);
}

void Provider::get_capability(const Ort::ConstGraph& source, OrtEpGraphSupportInfo& support) {
  // An If can go to the NPU only whole, so the nodes in its branches must stay unclaimed.
  const bool takes_branches = !settings_.allows_cpu_fallback;
  if (takes_branches && is_branch(source)) return;
  // ONNX Runtime would write a subgraph's original nodes into the precompiled model.
  if (exporter_ && source.GetParentNode() != nullptr) return;
  Graph graph;
  failure_ = nullptr;
  try {
    graph = import_graph(source, takes_branches);
    if (start_failure_) std::rethrow_exception(start_failure_);
    if (graph.parent.empty() && !order_) {
      session_->model_path = source.GetModelPath();
      graph_name_ = source.GetName();
    }
    if (!order_) session_->open_outputs(files_of(source));
    opsets_ = opsets_of(source);
    session_->files->write_input_graph(order_ ? order_->name : source.GetName(), graph);
    assign_package_ops(graph, session_->backend->package_ops());
    plan(graph);
    prepare_dumps(graph);
  } catch (...) {
    failure_ = std::current_exception();
    if (order_) order_->failure = failure_;
    const std::optional<NodeId> carrier = error_carrier(graph, start_failure_ != nullptr);
    if (carrier) return claim(support, source.GetNodes(), {*carrier});
    if (std::ranges::any_of(graph.nodes, may_be_local_function) || !graph.parent.empty()) return;
    throw;
  }
  claim_all(source, graph, support);
}

void Provider::prepare_dumps(const Graph& graph) {
  const std::shared_ptr<dump::Dumper>& dumper = session_->dumper;
  const Plan& latest = ledger_.latest();
  dumps_.clear();
  for (const Partition& partition : latest.partitions) {
    const auto dump =
        dumper && latest.binaries.empty()
            ? std::make_shared<PartitionDump>(dumper, graph, partition, order_ ? order_->dump_step : nullptr)
            : nullptr;
    dumps_.push_back(dump && !dump->is_empty() ? dump : nullptr);
  }
}

void Provider::claim_all(const Ort::ConstGraph& source, const Graph& graph, OrtEpGraphSupportInfo& support) {
  const std::vector<Ort::ConstNode> nodes = source.GetNodes();
  const std::shared_ptr<dump::Dumper>& dumper = session_->dumper;
  const Plan& latest = ledger_.latest();
  for (size_t i = 0; i < latest.partitions.size(); ++i)
    claim(support, nodes, latest.partitions[i].nodes,
          /*keeps_constants=*/dumps_[i] && dumper->settings().reads_inputs());
  for (const std::shared_ptr<RegionPlan>& region : latest.regions) {
    claim(support, nodes, region->nodes, /*keeps_constants=*/true);
    for (const Node& node : region->region.graph.nodes)
      dumps_any_node_ = dumps_any_node_ || (dumper && dumper->settings().selects(node));
  }
  // With nothing claimed, no Compile follows.
  const bool is_last_word = !ledger_.expects_more() && std::ranges::none_of(graph.nodes, may_be_local_function);
  if (latest.partitions.empty() && latest.regions.empty() && is_last_word) announce();
}

std::string Provider::checked_fingerprint(const Graph& graph, bool is_precompiled) const {
  const std::optional<Tuning>& tuning = session_->options.tuning;
  if (tuning && is_precompiled) fail("The option 'tuning_path' is set, but the model is precompiled already.");
  // Only the first question about the whole, inlined model shows it as the tuner saw it.
  const auto is_claimed = [](const Node& node) { return !node.provider.empty(); };
  if (order_ || !graph.parent.empty() || !(tuning || session_->options.report_path) ||
      std::ranges::any_of(graph.nodes, is_claimed)) {
    return "";
  }
  std::string fingerprint = fingerprint_of(graph);
  if (tuning && !tuning->fingerprints.contains(fingerprint) &&
      std::ranges::none_of(graph.nodes, may_be_local_function)) {
    fail(
        "The file of the option 'tuning_path' was made for another model, or for other sizes of its inputs. Run "
        "`hexglass tune` on this one, with the same --dim and graph optimisations as this session has.");
  }
  return fingerprint;
}

void Provider::plan(const Graph& graph) {
  settings_.graph.profile_level = std::max(settings_.graph.profile_level, session_->profiler->level());
  settings_.is_export_closed = exporter_ && exporter_->has_written();
  const bool is_precompiled =
      std::ranges::any_of(graph.nodes, [](const Node& node) { return is_context_node(node) && node.provider.empty(); });
  const std::string fingerprint = checked_fingerprint(graph, is_precompiled);
  if (exporter_ && !is_precompiled) exporter_->check(export_paths());
  Plan latest = is_precompiled ? load(graph) : compile_graph(log(), session_->backend, settings_, graph, memo_);
  latest.fingerprint = fingerprint;
  ledger_.record(graph, std::move(latest));
  if (!graph.parent.empty()) return;
  const Plan whole = ledger_.whole_model();
  if (order_) {
    order_->plan = whole;
  } else {
    session_->files->write_report(whole, *session_->backend);
  }
  if (!ledger_.expects_more()) check(whole);
}

Plan Provider::load(const Graph& graph) {
  if (exporter_) fail("The option 'ep.context_enable' is set, but the model is precompiled already.");
  std::shared_ptr<const qnn::Backend>& backend = session_->backend;
  const PrecompiledModel model(log(), backend->system(), graph, context_path().parent_path());
  const std::optional<qnn::Chip> chip = model.chip();
  if (qnn::kIsSimulator && !session_->is_chip_named && chip && chip->soc_model != backend->chip().soc_model) {
    backend = backend->for_chip(log(), *chip);
    settings_.graph.vtcm_mb = session_->options.compiler.graph.vtcm_mb = chip->vtcm_mb;
  }
  for (const BinaryRecord& binary : model.binaries()) session_->outputs->protect(binary.file);
  try {
    return model.load(log(), backend, settings_,
                      session_->options.exporting.joins_group ? &session_->registration->sharing : nullptr);
  } catch (const Error&) {
    // What the binaries are is wanted most when they do not load.
    session_->files->write_report({.binaries = model.binaries()}, *backend);
    throw;
  }
}

std::filesystem::path Provider::context_path() const {
  if (!session_->options.context_file_path.empty()) return session_->options.context_file_path;
  const std::filesystem::path& model = session_->model_path;
  return model.empty() ? std::filesystem::path(graph_name_ + ".onnx").filename() : model;
}

ExportPaths Provider::export_paths() const {
  const std::filesystem::path named = context_path(), folder = named.parent_path();
  const std::string stem = named.stem().string();
  return {.model = session_->options.context_file_path.empty() ? folder / (stem + "_ctx.onnx") : named,
          .binary = folder / (stem + "_qnn.bin")};
}

void Provider::check(const Plan& whole) const {
  const std::set<std::string>& known = ledger_.node_names();
  for (const std::string& name : settings_.cpu_nodes) {
    if (known.contains(name)) continue;
    fail(
        "The option 'cpu_nodes' names '{}', which is not in the graph.{} ONNX Runtime's optimisations merge and rename "
        "nodes; the option report_path lists those that remain.",
        name, did_you_mean(name, {known.begin(), known.end()}));
  }
  if (session_->options.fails_on_compile_error) forbid_fallback(whole, !settings_.allows_cpu_fallback);
}

std::unique_ptr<FusedNode> Provider::kernel_for(const Ort::ConstNode& fused, std::vector<Partition>& accepted) {
  const std::string output = fused.GetOutputs().at(0).GetName();
  Plan& latest = ledger_.latest();
  for (const std::shared_ptr<RegionPlan>& region : latest.regions) {
    if (gives(region->region, output)) return std::make_unique<RegionKernel>(session_, region, opsets_, fused);
  }
  const auto partition = std::ranges::find_if(latest.partitions, [&](const Partition& p) { return gives(p, output); });
  if (partition == latest.partitions.end()) {
    fail("ONNX Runtime asks for a partition that gives '{}', and Hexglass compiled none.", output);
  }
  const size_t index = partition - latest.partitions.begin();
  partition->name = order_ ? fmt::format("{}_{}", order_->name, kernel_count_++) : fused.GetName();
  const KernelExtras extras{session_->profiler, dumps_[index],
                            session_->files->write_partition(log(), partition->name, *partition),
                            session_->why_it_cannot_run()};
  if (extras.why_it_cannot_run.empty()) session_->run_control->add(log(), *partition);
  if (exporter_) accepted.push_back(*partition);
  dumps_any_node_ = dumps_any_node_ || dumps_[index];
  return std::make_unique<Kernel>(log(), *partition, fused, extras);
}

void Provider::compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels,
                       OrtNode** context_nodes) {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<std::unique_ptr<FusedNode>> made;
  std::vector<Partition> accepted;
  for (const OrtNode* node : fused_nodes) made.push_back(kernel_for(Ort::ConstNode(node), accepted));
  std::vector<Ort::Node> exported;
  if (exporter_) {
    for (const ContextNode& node : exporter_->write(log(), session_->backend, accepted, export_paths())) {
      exported.push_back(host_node_for(node, Ort::ConstNode(fused_nodes[exported.size()])));
    }
  }
  ledger_.confirm(/*keeps_graphs=*/session_->why_it_cannot_run().empty());
  if (!ledger_.expects_more()) announce();
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
  for (size_t i = 0; i < exported.size(); ++i) context_nodes[i] = exported[i].release();
}

void Provider::announce() {
  // A model with no node to carry the error gets this far.
  if (start_failure_) std::rethrow_exception(start_failure_);
  std::call_once(announced_, [this] {
    Plan whole = ledger_.whole_model();
    memo_.clear();
    if (order_) {
      order_->plan = std::move(whole);
      return;
    }
    if (exporter_) exporter_->close_group(log(), export_paths());
    session_->announce(std::move(whole), dumps_any_node_);
  });
}

}  // namespace hexglass
