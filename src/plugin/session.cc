#include "plugin/session.h"

#include "base/os.h"
#include "compiler/summary.h"
#include "plugin/startup.h"

namespace hexglass {

Session::Session(std::shared_ptr<Registration> registration, const OrtLogger& logger)
    : registration(std::move(registration)), logger_(logger) {}

void Session::start(const OrtSessionOptions& session_options) {
  OrtKeyValuePairs* raw_entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session_options, &raw_entries));
  const auto entries = Ort::KeyValuePairs(raw_entries).GetKeyValuePairs();
  options = parse_options({entries.begin(), entries.end()}, registration->name);
  options.compiler.context.shared_memory = registration->shared_memory;
  if (options.compiler.context.runs_on_shared_memory && !registration->shared_memory) {
    log().write(qnn::kIsSimulator ? Severity::info : Severity::warning,
                "The option 'enable_htp_shared_memory_allocator' does nothing here, since there is no libcdsprpc.so.");
  }
  is_chip_named = requested_chip(options).has_value();
  backend = start_backend(log(), options, registration->sharing);
  fit_to_backend(options, *backend);
  options.compiler.defers = options.max_shapes > 0 && !options.compiler.exports && why_it_cannot_run().empty();
  for (const std::filesystem::path& input : options.files_read) outputs->protect(input);
  profiler->configure(options.profiling, outputs);
  files = std::make_unique<DebugFiles>(options, *outputs);
  run_control = std::make_unique<RunControl>(log(), options, backend);
  start_dump();
}

void Session::open_outputs(const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) outputs->protect(input);
  if (has_opened_outputs_) return;
  files->open(log(), *backend);
  profiler->open(log(), *backend);
  has_opened_outputs_ = true;
}

void Session::start_dump() {
  const std::optional<dump::Settings> settings =
      dump::parse_settings(os::environment_with_prefix(dump::kVariablePrefix));
  if (!settings) return;
  try {
    dumper = std::make_shared<dump::Dumper>(*settings, registration->name, outputs);
  } catch (const std::runtime_error& error) {
    fail("The dump that the {}* variables ask for cannot start: {}.", dump::kVariablePrefix, error.what());
  }
  options.compiler.values_to_tap = [dumper = dumper](const Node& node) {
    return dumper->settings().values_to_read(node);
  };
}

std::string Session::why_it_cannot_run() const {
  if (options.compiler.context.is_prepare_only) {
    return "This session only writes a precompiled model (option 'enable_htp_prepare_only'). Load that model to run "
           "it.";
  }
  if (backend->library().id() == qnn::api::BackendId::ir) {
    return "This session only writes DLC files (option 'skip_backend_op_validation').";
  }
  if (qnn::kIsSimulator && options.compiler.graph.cores > 1) {
    return "The simulator gives no result for a graph of several cores (option 'htp_num_cores').";
  }
  return "";
}

void Session::announce(Plan whole, bool dumps_any_node) {
  const auto warn = [log = log()](const std::string& text) {
    if (!text.empty()) log.write(Severity::warning, text);
  };
  write_op_trace(whole);
  for (const std::string& warning : options.warnings) warn(warning);
  if (options.profiling.level != qnn::ProfileLevel::off && !profiler->has_destination()) {
    warn("The option 'profiling_level' does nothing without 'profiling_file_path' or ONNX Runtime's own profiling.");
  }
  for (const CompileFailure& failure : whole.failures) qnn::log_outcome(log(), failure.lines, qnn::Outcome::recovered);
  warn(fallback_warning(whole));
  warn(whole.scale_warning.value_or(""));
  if (dumper && !dumps_any_node) {
    warn(
        fmt::format("The {}* variables select no node that is on the NPU, so nothing will be dumped. "
                    "The option report_path lists the nodes. A precompiled model has none to show.",
                    dump::kVariablePrefix));
  }
  if (!whole.regions.empty()) announced_ = std::move(whole);
}

void Session::update_report(const std::function<void()>& change) {
  const std::lock_guard lock(report_mutex_);
  change();
  files->write_report(announced_, *backend);
  write_op_trace(announced_);
}

void Session::write_op_trace(const Plan& whole) const {
  if (!options.op_trace.is_on) return;
  Plan all = whole;
  std::erase_if(all.verdicts, [](const Verdict& verdict) { return verdict.region; });
  for (const std::shared_ptr<RegionPlan>& region : whole.regions) {
    for (const ShapePlan& shape : region->shapes) all.append(shape.plan);
  }
  files->write_op_trace(model_path, all, *backend);
}

}  // namespace hexglass
