#include "session/application_builder.h"

#include <algorithm>

#include "base/os.h"
#include "base/parse.h"
#include "base/text.h"
#include "graph/masks.h"
#include "graph/op_names.h"
#include "lower/custom.h"
#include "precompiled/compatibility.h"
#include "report/summary.h"

namespace hexglass {

ApplicationBuilder::ApplicationBuilder(std::shared_ptr<SharedSession> session)
    : ModelBuilder(std::move(session), nullptr), options_(session_->options), latest_recipe_(options_.recipe) {
  if (!options_.planner.compiler.exports) return;
  exporter_ = std::make_unique<Exporter>(options_.exporting, options_.planner.compiler, session_->registration->sharing,
                                         session_->outputs);
  compatibility_ = compatibility_text(*session_->backend, options_.exporting.targets);
}

void ApplicationBuilder::record(const std::exception_ptr& failure, ErrorStage stage) {
  session_->reporter.record(failure, stage);
}

Build ApplicationBuilder::build(const Log& log, HostGraph& source) {
  Graph& graph = source.graph;
  if (graph.parent.empty()) {
    model_path_ = source.files.at(0);
    graph_name_ = source.name;
  }
  session_->open_outputs(log, source.files);
  session_->graph_files.write_input_graph(source.name, graph);
  mark_masks(graph, {});
  assign_package_ops(graph, session_->backend->package_ops());
  if (has_context_nodes(graph) || ShapeSet::is_one(graph))
    return with_error_fields({.stage = ErrorStage::load}, [&] { return open_precompiled(log, graph); });

  const std::string fingerprint = checked_fingerprint(graph);
  if (exporter_) with_error_fields({.stage = ErrorStage::exporting}, [&] { exporter_->check(export_paths()); });
  PlannerSettings settings = options_.planner;
  settings.is_export_closed = exporter_ && exporter_->has_written();
  Build build = build_with(log, settings, options_.recipe, graph);
  build.plan.fingerprint = fingerprint;
  return build;
}

std::string ApplicationBuilder::checked_fingerprint(const Graph& graph) const {
  const std::optional<Tuning>& tuning = options_.tuning;
  // Only the first question about the whole, inlined model shows it as the tuner saw it.
  const auto is_claimed = [](const Node& node) { return !node.provider.empty(); };
  if (!graph.parent.empty() || !(tuning || options_.files.report_path) || std::ranges::any_of(graph.nodes, is_claimed))
    return "";
  std::string fingerprint = fingerprint_of(graph);
  if (tuning && !tuning->fingerprints.contains(fingerprint) &&
      std::ranges::none_of(graph.nodes, may_be_local_function)) {
    fail(ErrorCause::option,
         "The file of the option 'tuning_path' was made for another model, or for other sizes of its inputs. Run "
         "`hexglass tune` on this one, with the same --dim and graph optimisations as this session has.");
  }
  return fingerprint;
}

Build ApplicationBuilder::open_precompiled(const Log& log, const Graph& graph) {
  const auto forbid = [](bool is_set, const char* option) {
    if (is_set) fail(ErrorCause::option, "The option '{}' is set, but the model is precompiled already.", option);
  };
  forbid(options_.tuning.has_value(), "tuning_path");
  forbid(exporter_ != nullptr, "ep.context_enable");
  forbid(options_.verify.mode == VerifySettings::Mode::always, "verify=always");
  forbid(options_.recipe.headroom != 0, "headroom_bits");
  if (ShapeSet::is_one(graph)) {
    shape_set_ = std::make_shared<const ShapeSet>(graph, context_path().parent_path());
    if (!shape_set_->file().empty()) session_->outputs->protect(shape_set_->file());
  }
  Build build = shape_set_ ? shape_set_->build(graph) : load(log, graph, context_path().parent_path());
  build.plan.fingerprint = checked_fingerprint(graph);
  return build;
}

std::filesystem::path ApplicationBuilder::context_path() const {
  if (!options_.context_file_path.empty()) return options_.context_file_path;
  return model_path_.empty() ? path_of(graph_name_ + ".onnx").filename() : model_path_;
}

ExportPaths ApplicationBuilder::export_paths() const {
  const std::filesystem::path named = context_path(), folder = named.parent_path();
  const std::string stem = text_of(named.stem());
  return {.model = options_.context_file_path.empty() ? folder / path_of(stem + "_ctx.onnx") : named,
          .binary = folder / path_of(stem + "_qnn.bin")};
}

void ApplicationBuilder::check_names() const {
  check_cpu_nodes(options_.recipe);
  for (const std::string& op_type : options_.op_types_with_affinity) {
    std::vector<std::string> known(ledger().op_types().begin(), ledger().op_types().end());
    std::ranges::copy(published_op_types(), std::back_inserter(known));
    if (std::ranges::count(known, op_type) > 0) continue;
    fail(ErrorCause::option, "The option 'op_affinity' names '{}', which is no op type.{}", op_type,
         did_you_mean(op_type, known));
  }
}

void ApplicationBuilder::check_cpu_nodes(const Recipe& recipe) const {
  const std::set<std::string>& known = ledger().node_names();
  for (const std::string& name : recipe.cpu_nodes) {
    if (known.contains(name)) continue;
    fail(ErrorCause::option,
         "The option 'cpu_nodes' names '{}', which is not in the graph.{} ONNX Runtime's optimisations merge and "
         "rename nodes; the option report_path lists those that remain.",
         name, did_you_mean(name, {known.begin(), known.end()}));
  }
}

void ApplicationBuilder::adopt(const Log& log, const std::vector<BuiltPartition>& partitions, Accepted& accepted) {
  pieces_.insert(pieces_.end(), accepted.pieces.begin(), accepted.pieces.end());
  if (!exporter_) return;
  accepted.context_nodes = with_error_fields({.stage = ErrorStage::exporting}, [&] {
    return exporter_->write(log, session_->backend, partitions, export_paths());
  });
}

void ApplicationBuilder::announce(const Log& log, Plan whole) {
  const auto warn = [&](const std::string& text) {
    if (!text.empty()) log.write(Severity::warning, text);
  };
  if (exporter_)
    with_error_fields({.stage = ErrorStage::exporting}, [&] { exporter_->close_group(log, export_paths()); });
  for (const std::string& warning : options_.warnings) warn(warning);
  if (options_.profiling.level != qnn::ProfileLevel::off && !session_->profiler->has_destination())
    warn("The option 'profiling_level' does nothing without 'profiling_file_path' or ONNX Runtime's own profiling.");
  for (const CompileFailure& failure : whole.failures) qnn::log_outcome(log, failure.lines, qnn::Outcome::recovered);
  if (const std::string fallback = fallback_warning(whole); !fallback.empty()) log.write_finding(fallback);
  warn(whole.scale_warning.value_or(""));
  if (options_.dump && !dumps_any_node()) {
    warn(
        fmt::format("The {} select no node that is on the NPU, so nothing will be dumped. "
                    "The option report_path lists the nodes. A precompiled model has none to show.",
                    options_.dump->source_text()));
  }
  whole.target = whole.binaries.empty() ? options_.recipe.target : whole.target;
  session_->reporter.conclude(std::move(whole));
}

void ApplicationBuilder::change_pieces(const std::function<void(Piece&)>& change) const {
  std::vector<std::shared_ptr<Piece>> pieces;
  for (const std::weak_ptr<Piece>& known : pieces_) {
    if (const std::shared_ptr<Piece> piece = known.lock()) pieces.push_back(piece);
  }
  if (shape_set_ || !std::ranges::all_of(pieces, &Piece::has_source))
    fail("a precompiled model has no nodes to build anew.");
  for (const std::shared_ptr<Piece>& piece : pieces) change(*piece);
  os::return_free_memory();
}

void ApplicationBuilder::set_dynamic_option(const Log& log, std::string_view key, const std::string& value) {
  constexpr std::string_view kPrefix = "ep.dynamic.";
  const std::string_view name = key.starts_with(kPrefix) ? key.substr(kPrefix.size()) : "";
  with_option_value(key, value, [&] {
    if (name == "qnn_htp_performance_mode") return session_->run_control.set_performance_mode(log, value);
    if (name == "workload_type") return session_->run_control.set_workload_type(log, value);
    if (key == "kvcache_rewind") fail("it is for Genie, which Hexglass does not drive.");
    conclude(log);
    if (name == "status_path") return session_->reporter.write_status(os::expand_home(value));
    if (name == "repairs") {
      parse_choice(value, {"wait"});
      return session_->tally->wait_for_repairs();
    }
    const std::lock_guard lock(mutex_);
    if (name == "variants") {
      if (parse_choice(value, {"cpu", "drop"}) == "drop") return change_pieces(&Piece::drop_variants);
      return change_pieces(&Piece::move_to_cpu);
    }
    const std::optional<Recipe> recipe = with_recipe_option(options_, latest_recipe_, name, value);
    if (!recipe) {
      fail(
          "the dynamic options are ep.dynamic.workload_type and ep.dynamic.qnn_htp_performance_mode, and under the "
          "same prefix cpu_nodes, disable_rewrites, disable_guards, variants, repairs and status_path.");
    }
    check_cpu_nodes(*recipe);
    change_pieces([&](Piece& piece) { piece.rebuild(log, *recipe); });
    latest_recipe_ = *recipe;
  });
}

}  // namespace hexglass
