#include "plugin/debug_files.h"

#include <algorithm>

#include "base/os.h"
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
} catch (const std::runtime_error& error) {
  fail("The option '{}' cannot be honoured: {}.", option, error.what());
}

}  // namespace

DebugFiles::DebugFiles(const Log& log, const Options& options, const qnn::Backend& backend) : options_(options) {
  using qnn::api::BackendId;
  if (options.dlc.is_on) ir_ = start_recorder(log, backend, options.ir_path, BackendId::ir, "dump_qnn_ir_dlc");
  if (!options.saver_path) return;
  saver_ = std::make_shared<qnn::Context>(
      log, start_recorder(log, backend, *options.saver_path, BackendId::saver, "qnn_saver_path"),
      options.compiler.context);
}

void DebugFiles::write_report(const Plan& whole, const qnn::Backend& backend) const {
  if (!options_.report_path) return;
  const std::string report = report_json(whole, backend, options_.compiler.graph.vtcm_mb);
  honour("report_path", [&] { os::write_atomically(options_.report_path.value(), report); });
}

void DebugFiles::write_input_graph(const std::string& name, const Graph& graph) {
  if (!options_.input_graph_json.is_on) return;
  const auto path =
      file_in(options_.input_graph_json, name, fmt::format(".{}_qnn_ep_input_graph.json", input_graphs_++));
  honour("dump_qnn_ep_input_graph", [&] { os::write_atomically(path, graph_json(graph)); });
}

void DebugFiles::write_op_trace(const std::filesystem::path& model, const Plan& whole,
                                const qnn::Backend& backend) const {
  if (!whole.binaries.empty()) return;
  honour("enable_framework_op_trace", [&] {
    os::write_atomically(options_.op_trace.folder / "qnn_op_trace.json",
                         op_trace_json(model.filename(), whole, backend));
  });
}

std::shared_ptr<qnn::CompiledGraph> DebugFiles::write_partition(const Log& log, const std::string& name,
                                                                const Partition& partition) const {
  if (!partition.graph || !(options_.graph_json.is_on || ir_ || saver_)) return nullptr;
  if (!partition.program) {
    log.write(Severity::warning,
              fmt::format("'{}' is precompiled, so there is no graph to write as JSON, as a DLC or with the Saver.",
                          partition.node_names.at(0)));
    return nullptr;
  }
  if (options_.graph_json.is_on) {
    honour("dump_json_qnn_graph", [&] {
      os::write_atomically(file_in(options_.graph_json, name, ".json"), graph_json(*partition.program));
      os::write_atomically(file_in(options_.graph_json, name, "_tensor_log.json"), tensor_log_json(name, partition));
    });
  }
  if (ir_) {
    honour("dump_qnn_ir_dlc", [&] {
      const qnn::GraphOptions draft{.dlc_path = file_in(options_.dlc, name, ".part.dlc")};
      std::filesystem::create_directories(options_.dlc.folder);
      {
        const qnn::CompiledGraph graph(log, std::make_shared<qnn::Context>(log, ir_, qnn::ContextOptions()), name,
                                       *partition.program, draft);
      }
      std::filesystem::rename(draft.dlc_path, file_in(options_.dlc, name, ".dlc"));
    });
  }
  const std::lock_guard lock(mutex_);
  qnn::GraphOptions unprofiled = options_.compiler.graph;
  unprofiled.profile_level = qnn::ProfileLevel::off;
  return saver_ ? std::make_shared<qnn::CompiledGraph>(log, saver_, name, *partition.program, unprofiled) : nullptr;
}

}  // namespace hexglass
