#include "runtime/run_control.h"

#include "base/os.h"
#include "base/parse.h"
#include "base/text.h"

namespace hexglass {
namespace {

template <typename Apply>
void with_run_option(const RunOptions& options, const char* key, Apply apply) {
  if (const char* value = options(key)) with_option_value(key, value, [&] { apply(value); });
}

constexpr const char* kAdapterOption = "qnn.lora_config";
constexpr const char* kModeAfterRun = "qnn.htp_perf_mode_post_run";

}  // namespace

void with_option_value(std::string_view key, std::string_view value, const std::function<void()>& apply) try {
  apply();
} catch (const qnn::CallFailed& failure) {
  throw failure.explained(fmt::format("The backend refuses the option '{}' of '{}'.", key, printable(value)));
} catch (const qnn::BackendError&) {
  throw;
} catch (const Error& error) {
  throw std::invalid_argument(fmt::format("The option '{}' cannot be '{}': {}", key, value, error.what()));
}

RunControl::RunControl(const Log& log, const RunSettings& settings, const qnn::ContextOptions& context,
                       std::shared_ptr<const qnn::Backend> backend)
    : votes_(std::move(backend)), default_priority_(context.priority), priority_(default_priority_) {
  if (context.is_prepare_only) return;
  votes_.vote(log, settings.performance_mode);
  if (settings.rpc_latency != 0) votes_.vote_latency(log, settings.rpc_latency);
}

void RunControl::add(const Log& log, const BuiltPartition& partition) {
  const std::shared_ptr<qnn::CompiledGraph>& graph = partition.compiled.graph;
  if (!graph) return;
  const std::lock_guard lock(mutex_);
  if (priority_ != default_priority_) graph->context().set_priority(log, priority_);
  std::erase_if(graphs_, [](const auto& entry) { return entry.second.expired(); });
  graphs_[partition.plan.name] = graph;
  if (partition.plan.ops.empty()) graphs_[graph->name()] = graphs_[partition.plan.node_names.at(0)] = graph;
}

void RunControl::start_run(const Log& log, const RunOptions& options) {
  with_run_option(options, kModeAfterRun, [](std::string_view value) { parse_performance_mode(value); });
  for (const char* key : {"qnn.perf_mode", "qnn.htp_perf_mode"})
    with_run_option(options, key, [&](std::string_view value) { set_performance_mode(log, value); });
  with_run_option(options, "qnn.rpc_control_latency",
                  [&](std::string_view value) { votes_.vote_latency(log, parse_number(value, 0, INT32_MAX)); });
  with_run_option(options, kAdapterOption, [&](std::string_view value) {
    std::unique_lock turn(adapter_turn_);
    apply_adapter(log, os::expand_home(value));
    turn.release();
  });
}

void RunControl::end_run(const Log& log, const RunOptions& options) {
  if (options(kAdapterOption) != nullptr) adapter_turn_.unlock();
  with_run_option(options, kModeAfterRun, [&](std::string_view value) { set_performance_mode(log, value); });
}

void RunControl::apply_adapter(const Log& log, const std::filesystem::path& config) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const Bytes file = os::map_file(config);
  std::string_view line = file.text().substr(0, file.text().find('\n'));
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const std::vector<std::string> parts = split(line, ';');
  if (parts.size() != 2) fail("the file's first line must be <graph name>;<adapter file>, in UTF-8.");
  const std::lock_guard lock(mutex_);
  const auto graph = graphs_.contains(parts[0]) ? graphs_.at(parts[0]).lock() : nullptr;
  if (!graph) {
    std::vector<std::string> names;
    for (const auto& entry : graphs_) names.push_back(entry.first);
    fail("it names the graph '{}', and this session has {}.", parts[0], names.empty() ? "none" : quoted_list(names, 4));
  }
  graph->apply_adapter(log, os::map_file(os::expand_home(parts[1])));
}

void RunControl::set_performance_mode(const Log& log, std::string_view mode) {
  votes_.vote(log, parse_performance_mode(mode));
}

void RunControl::set_workload_type(const Log& log, std::string_view type) {
  const std::lock_guard lock(mutex_);
  priority_ = parse_choice(type, {"default", "efficient"}) == "default" ? default_priority_ : qnn::kLowPriority;
  // Graphs may share a context.
  std::map<qnn::Context*, std::shared_ptr<qnn::CompiledGraph>> contexts;
  for (const auto& entry : graphs_) {
    if (const auto graph = entry.second.lock()) contexts.emplace(&graph->context(), graph);
  }
  for (const auto& entry : contexts) entry.first->set_priority(log, priority_);
}

}  // namespace hexglass
