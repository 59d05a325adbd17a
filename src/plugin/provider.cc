#include "plugin/provider.h"

#include <algorithm>

#include "base/os.h"
#include "base/text.h"
#include "compiler/report.h"
#include "compiler/summary.h"
#include "plugin/import.h"
#include "plugin/kernel.h"
#include "qnn/search.h"

namespace hexglass {
namespace {

// The site-packages folders that would hold this plugin and ONNX Runtime, were they installed from wheels.
std::vector<std::filesystem::path> package_folders() {
  const auto folder_of = [](auto* function) {
    return std::filesystem::absolute(os::module_of(reinterpret_cast<const void*>(function))).parent_path();
  };
  std::vector folders = {folder_of(package_folders).parent_path(),
                         folder_of(Ort::GetApi().CreateStatus).parent_path().parent_path()};
  if (folders[0] == folders[1]) folders.pop_back();
  return folders;
}

qnn::Library load_library(const Options& options) {
  try {
    return qnn::find_library(options.backend_path.value_or(qnn::kHtpLibraryName), package_folders());
  } catch (const Error& error) {
    if (!options.backend_path)
      fail("Qualcomm's library cannot be loaded, and the option 'backend_path' is not set: {}.", error.what());
    fail("The option 'backend_path' cannot be '{}': {}.", options.backend_path->string(), error.what());
  }
}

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

Provider::Provider(std::shared_ptr<const void> factory, std::string name, const OrtSessionOptions& options,
                   const OrtLogger& logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      factory_(std::move(factory)),
      name_(std::move(name)),
      logger_(logger) {
  GetName = [](const OrtEp* self) noexcept { return static_cast<const Provider*>(self)->name_.c_str(); };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return guarded(provider.log(), [&] { provider.get_capability(Ort::ConstGraph(graph), *support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** fused_nodes, size_t count, OrtNodeComputeInfo** kernels,
               OrtNode**) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return guarded(provider.log(), [&] { provider.compile({fused_nodes, count}, {kernels, count}); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
  // For the models where it never became clear that the last question had been asked.
  OnRunStart = [](OrtEp* self, const OrtRunOptions*) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return guarded(provider.log(), [&] { provider.announce(); });
  };
  try {
    start(options);
  } catch (...) {
    start_failure_ = std::current_exception();
  }
}

void Provider::start(const OrtSessionOptions& session_options) {
  OrtKeyValuePairs* raw_entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session_options, &raw_entries));
  const auto entries = Ort::KeyValuePairs(raw_entries).GetKeyValuePairs();
  options_ = parse_options({entries.begin(), entries.end()}, name_);
  const qnn::Library library = load_library(options_);
  try {
    backend_ = std::make_shared<qnn::Backend>(log(), library, requested_chip(options_));
  } catch (const qnn::CallFailed& failure) {
    const std::string target =
        options_.soc_model ? fmt::format(" for {} (option 'soc_model')", options_.soc_model->label()) : "";
    throw failure.explained(fmt::format("The backend '{}' cannot start{}.", library.path().string(), target));
  }
  fit_to_chip(options_, backend_->chip());
  start_dump();
}

void Provider::start_dump() {
  const std::optional<dump::Settings> settings =
      dump::parse_settings(os::environment_with_prefix(dump::kVariablePrefix));
  if (!settings) return;
  try {
    dumper_ = std::make_shared<dump::Dumper>(*settings, name_);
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
  Graph graph;
  failure_ = nullptr;
  try {
    graph = import_graph(source, takes_branches);
    if (start_failure_) std::rethrow_exception(start_failure_);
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
    const auto dump = dumper_ ? std::make_shared<PartitionDump>(dumper_, graph, partition) : nullptr;
    dumps_.push_back(dump && !dump->is_empty() ? dump : nullptr);
    claim(support, nodes, partition.nodes, /*keeps_constants=*/dumps_.back() && dumper_->settings().reads_inputs());
  }
  // With nothing claimed, no Compile follows.
  const bool is_last_word = !ledger_.expects_more() && std::ranges::none_of(graph.nodes, may_be_local_function);
  if (ledger_.latest().partitions.empty() && is_last_word) announce();
}

void Provider::plan(const Graph& graph) {
  ledger_.record(graph, compile_graph(log(), backend_, options_.compiler, graph, memo_));
  if (!graph.parent.empty()) return;
  const Plan whole = ledger_.whole_model();
  if (options_.report_path) {
    try {
      os::write_atomically(*options_.report_path, report_json(whole, *backend_, options_.compiler.graph.vtcm_mb));
    } catch (const Error& error) {
      fail("The option 'report_path' cannot be honoured: {}.", error.what());
    }
  }
  if (!ledger_.expects_more()) check(whole);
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

void Provider::compile(std::span<const OrtNode* const> fused_nodes, std::span<OrtNodeComputeInfo*> kernels) {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<std::unique_ptr<Kernel>> made;
  for (const OrtNode* node : fused_nodes) {
    const Ort::ConstNode fused(node);
    const size_t index = partition_index(ledger_.latest(), fused);
    made.push_back(std::make_unique<Kernel>(log(), ledger_.latest().partitions[index], fused, dumps_[index]));
    dumps_any_node_ = dumps_any_node_ || dumps_[index];
  }
  ledger_.confirm();
  if (!ledger_.expects_more()) announce();
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
}

void Provider::announce() {
  // A model with no node to carry the error gets this far.
  if (start_failure_) std::rethrow_exception(start_failure_);
  std::call_once(announced_, [this] {
    const Plan whole = ledger_.whole_model();
    memo_.clear();
    for (const CompileFailure& failure : whole.failures)
      qnn::log_outcome(log(), failure.lines, qnn::Outcome::recovered);
    if (const std::string warning = fallback_warning(whole); !warning.empty()) log().write(Severity::warning, warning);
    if (whole.scale_warning) log().write(Severity::warning, *whole.scale_warning);
    if (dumper_ && !dumps_any_node_) {
      log().write(Severity::warning,
                  fmt::format("The {}* variables select no node that is on the NPU, so nothing will be dumped. "
                              "The option report_path lists the nodes.",
                              dump::kVariablePrefix));
    }
  });
}

}  // namespace hexglass
