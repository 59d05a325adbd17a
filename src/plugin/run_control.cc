#include "plugin/run_control.h"

#include "base/os.h"
#include "base/parse.h"
#include "base/text.h"

namespace hexglass {
namespace {

void with_value(std::string_view key, std::string_view value, const std::function<void(std::string_view)>& apply) try {
  apply(value);
} catch (const qnn::CallFailed& failure) {
  throw failure.explained(fmt::format("The backend refuses the option '{}' of '{}'.", key, printable(value)));
} catch (const qnn::BackendError&) {
  throw;
} catch (const Error& error) {
  throw std::invalid_argument(fmt::format("The option '{}' cannot be '{}': {}", key, value, error.what()));
}

template <typename Apply>
void with_run_option(const OrtRunOptions* options, const char* key, Apply apply) {
  const char* value = options != nullptr ? Ort::GetApi().GetRunConfigEntry(options, key) : nullptr;
  if (value != nullptr) with_value(key, value, apply);
}

constexpr const char* kModeAfterRun = "qnn.htp_perf_mode_post_run";

}  // namespace

RunControl::RunControl(const Log& log, const Options& options, std::shared_ptr<const qnn::Backend> backend)
    : votes_(std::move(backend)), default_priority_(options.compiler.context.priority), priority_(default_priority_) {
  if (options.compiler.context.is_prepare_only) return;
  votes_.vote(log, options.performance_mode);
  if (options.rpc_latency != 0) votes_.vote_latency(log, options.rpc_latency);
}

void RunControl::add(const Log& log, const Partition& partition) {
  if (!partition.graph) return;
  const std::lock_guard lock(mutex_);
  if (priority_ != default_priority_) partition.graph->context().set_priority(log, priority_);
  graphs_[partition.name] = partition.graph;
  if (partition.ops.empty()) graphs_[partition.graph->name()] = graphs_[partition.node_names.at(0)] = partition.graph;
}

void RunControl::start_run(const Log& log, const OrtRunOptions* options) {
  with_run_option(options, kModeAfterRun, [](std::string_view value) { parse_performance_mode(value); });
  for (const char* key : {"qnn.perf_mode", "qnn.htp_perf_mode"}) {
    with_run_option(options, key, [&](std::string_view value) { votes_.vote(log, parse_performance_mode(value)); });
  }
  with_run_option(options, "qnn.rpc_control_latency",
                  [&](std::string_view value) { votes_.vote_latency(log, parse_number(value, 0, INT32_MAX)); });
  with_run_option(options, "qnn.lora_config",
                  [&](std::string_view value) { apply_adapter(log, os::expand_home(value)); });
  const std::lock_guard lock(runs_mutex_);
  runs_[std::this_thread::get_id()] = options;
}

const OrtRunOptions* RunControl::current_run() const {
  const std::lock_guard lock(runs_mutex_);
  // With parallel execution a kernel may run on a thread of the pool, and its run is then known only if it is alone.
  const auto run = runs_.size() == 1 ? runs_.begin() : runs_.find(std::this_thread::get_id());
  return run != runs_.end() ? run->second : nullptr;
}

void RunControl::end_run(const Log& log, const OrtRunOptions* options) {
  {
    const std::lock_guard lock(runs_mutex_);
    runs_.erase(std::this_thread::get_id());
  }
  with_run_option(options, kModeAfterRun,
                  [&](std::string_view value) { votes_.vote(log, parse_performance_mode(value)); });
}

void RunControl::apply_adapter(const Log& log, const std::filesystem::path& config) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const Bytes file = os::map_file(config);
  std::string_view line = file.text().substr(0, file.text().find('\n'));
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const std::vector<std::string> parts = split(line, ';');
  if (parts.size() != 2) fail("the file's first line must be <graph name>;<adapter file>, in UTF-8.");
  const std::lock_guard lock(mutex_);
  if (!graphs_.contains(parts[0])) {
    std::vector<std::string> names;
    for (const auto& entry : graphs_) names.push_back(entry.first);
    fail("it names the graph '{}', and this session has {}.", parts[0], names.empty() ? "none" : quoted_list(names, 4));
  }
  graphs_.at(parts[0])->apply_adapter(log, os::map_file(os::expand_home(parts[1])));
}

void RunControl::set_dynamic_option(const Log& log, std::string_view key, std::string_view value) {
  with_value(key, value, [&](std::string_view text) {
    if (key == "ep.dynamic.qnn_htp_performance_mode") return votes_.vote(log, parse_performance_mode(text));
    if (key == "kvcache_rewind") fail("it is for Genie, which Hexglass does not drive.");
    if (key != "ep.dynamic.workload_type") {
      fail("the dynamic options are ep.dynamic.workload_type and ep.dynamic.qnn_htp_performance_mode.");
    }
    const std::lock_guard lock(mutex_);
    priority_ = parse_choice(text, {"default", "efficient"}) == "default" ? default_priority_ : qnn::kLowPriority;
    std::set<qnn::Context*> contexts;
    for (const auto& entry : graphs_) contexts.insert(&entry.second->context());
    for (qnn::Context* context : contexts) context->set_priority(log, priority_);
  });
}

}  // namespace hexglass
