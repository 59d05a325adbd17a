#include "plugin/debug_files.h"

#include <algorithm>

#include "base/os.h"
#include "base/text.h"
#include "compiler/graph_json.h"
#include "compiler/report.h"
#include "plugin/startup.h"

namespace hexglass {
namespace {

// A graph's name is the model's text, and must not choose the folder.
std::filesystem::path file_in(const DebugOutput& output, std::string name, std::string_view ending) {
  constexpr size_t kLongest = 200;
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return output.folder / name.substr(0, kLongest).append(ending);
}

void honour(const char* option, const std::function<void()>& write) try {
  write();
} catch (const qnn::BackendError& error) {
  throw qnn::BackendError(fmt::format("The option '{}' cannot be honoured: {}", option, error.what()), error.lines());
} catch (const std::runtime_error& error) {
  fail("The option '{}' cannot be honoured: {}.", option, error.what());
}

Purpose beginning_with(std::string noun, std::string_view start) {
  return {std::move(noun), [start](const std::filesystem::path& path) { return file_begins_with(path, start); }};
}

Purpose report_purpose() {
  return {"a report", [](const std::filesystem::path& path) {
            return file_begins_with(path, "{") && file_holds(path, R"("hexglass-report")", /*within_bytes=*/48);
          }};
}

Purpose graph_purpose() {
  return beginning_with("a graph",
                        "{\n \"model.cpp\": \"N/A\",\n \"model.bin\": \"N/A\",\n \"converter_command\": \"\",");
}

Purpose tensor_log_purpose() { return beginning_with("a tensor log", "{\n \"graph_name\": "); }

Purpose op_trace_purpose() { return beginning_with("an op trace", "{\n \"schema_version\": 2,\n \"model_name\": "); }

Purpose dlc_purpose() {
  return {"a DLC", [](const std::filesystem::path& path) {
            return file_begins_with(path, "PK") && qnn::has_our_op_names(path);
          }};
}

// Qualcomm's Saver truncates both of its files. The data is raw, and only the source beside it can tell whose it is.
void check_saver_files(const Outputs& outputs) {
  const std::filesystem::path folder = "saver_output", source = folder / "saver_output.c";
  const auto is_recording = [&](const std::filesystem::path& /*either*/) {
    return std::filesystem::is_regular_file(source) &&
           file_holds(source, R"(fopen("params.bin")", /*within_bytes=*/1 << 16) &&
           (file_holds(source, R"(_op0", ")") || !file_holds(source, "Qnn_OpConfigV1_t"));
  };
  for (const std::filesystem::path& path : {source, folder / "params.bin"})
    outputs.check(path, {"a recording", is_recording, /*is_written_in_place=*/true});
}

}  // namespace

void DebugFiles::open(const Log& log, const qnn::Backend& backend) {
  using qnn::api::BackendId;
  if (options_.report_path) honour("report_path", [&] { outputs_.check(*options_.report_path, report_purpose()); });
  if (options_.op_trace.is_on)
    honour("enable_framework_op_trace", [&] { outputs_.check(op_trace_path(), op_trace_purpose()); });
  if (options_.dlc.is_on) ir_ = start_recorder(log, backend, options_.ir_path, BackendId::ir, "dump_qnn_ir_dlc");
  if (!options_.saver_path) return;
  honour("qnn_saver_path", [&] { check_saver_files(outputs_); });
  saver_ = std::make_shared<qnn::Context>(
      log, start_recorder(log, backend, *options_.saver_path, BackendId::saver, "qnn_saver_path"),
      options_.compiler.context);
}

void DebugFiles::write_report(const Plan& whole, const qnn::Backend& backend) const {
  if (!options_.report_path) return;
  const std::string report = report_json(whole, backend, options_.compiler.graph.vtcm_mb);
  honour("report_path", [&] { outputs_.write(*options_.report_path, report_purpose(), report); });
}

void DebugFiles::write_input_graph(const std::string& name, const Graph& graph) {
  if (!options_.input_graph_json.is_on) return;
  const auto path =
      file_in(options_.input_graph_json, name, fmt::format(".{}_qnn_ep_input_graph.json", input_graphs_++));
  honour("dump_qnn_ep_input_graph", [&] { outputs_.write(path, graph_purpose(), graph_json(graph)); });
}

void DebugFiles::write_op_trace(const std::filesystem::path& model, const Plan& whole,
                                const qnn::Backend& backend) const {
  if (!whole.binaries.empty()) return;
  honour("enable_framework_op_trace",
         [&] { outputs_.write(op_trace_path(), op_trace_purpose(), op_trace_json(model.filename(), whole, backend)); });
}

std::shared_ptr<qnn::CompiledGraph> DebugFiles::write_partition(const Log& log, const std::string& name,
                                                                const Partition& partition) const {
  if (!partition.graph || !(options_.graph_json.is_on || ir_ || saver_)) return nullptr;
  if (!partition.program) {
    log.write(Severity::warning,
              fmt::format("'{}' is precompiled, so there is no graph to write as JSON, as a DLC or with the Saver.",
                          printable(partition.node_names.at(0))));
    return nullptr;
  }
  if (options_.graph_json.is_on) {
    honour("dump_json_qnn_graph", [&] {
      outputs_.write(file_in(options_.graph_json, name, ".json"), graph_purpose(), graph_json(*partition.program));
      outputs_.write(file_in(options_.graph_json, name, "_tensor_log.json"), tensor_log_purpose(),
                     tensor_log_json(name, partition));
    });
  }
  if (ir_) {
    honour("dump_qnn_ir_dlc", [&] {
      const std::filesystem::path path = file_in(options_.dlc, name, ".dlc");
      outputs_.check(path, dlc_purpose());
      const os::Draft draft(path);
      {
        const qnn::CompiledGraph graph(log, std::make_shared<qnn::Context>(log, ir_, qnn::ContextOptions()), name,
                                       *partition.program, {.dlc_path = draft.path()});
      }
      draft.publish();
    });
  }
  const std::lock_guard lock(mutex_);
  qnn::GraphOptions unprofiled = options_.compiler.graph;
  unprofiled.profile_level = qnn::ProfileLevel::off;
  return saver_ ? std::make_shared<qnn::CompiledGraph>(log, saver_, name, *partition.program, unprofiled) : nullptr;
}

}  // namespace hexglass
