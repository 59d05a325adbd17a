#include "report/graph_files.h"

#include <algorithm>

#include "base/os.h"
#include "base/text.h"
#include "qnn/recorders.h"
#include "report/graph_json.h"

namespace hexglass {
namespace {

// A graph's name is the model's text, and must not choose the folder.
std::filesystem::path file_in(const DebugOutput& output, std::string name, std::string_view ending) {
  constexpr size_t kLongest = 200;
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  if (os::is_reserved_name(name)) name += '_';
  return output.folder / name.substr(0, kLongest).append(ending);
}

Purpose graph_purpose() {
  return beginning_with("a graph",
                        "{\n \"model.cpp\": \"N/A\",\n \"model.bin\": \"N/A\",\n \"converter_command\": \"\",");
}

Purpose tensor_log_purpose() { return beginning_with("a tensor log", "{\n \"graph_name\": "); }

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

void GraphFiles::open(const Log& log, const qnn::Backend& backend) {
  using qnn::api::BackendId;
  if (settings_.dlc.is_on) ir_ = qnn::start_recorder(log, backend, settings_.ir_path, BackendId::ir, "dump_qnn_ir_dlc");
  if (!settings_.saver_path) return;
  honour("qnn_saver_path", [&] { check_saver_files(outputs_); });
  saver_ = std::make_shared<qnn::Context>(
      log, qnn::start_recorder(log, backend, *settings_.saver_path, BackendId::saver, "qnn_saver_path"),
      compiler_.context);
}

void GraphFiles::write_input_graph(const std::string& name, const Graph& graph) {
  if (!settings_.input_graph_json.is_on) return;
  const auto path =
      file_in(settings_.input_graph_json, name, fmt::format(".{}_qnn_ep_input_graph.json", input_graphs_++));
  honour("dump_qnn_ep_input_graph", [&] { outputs_.write(path, graph_purpose(), graph_json(graph)); });
}

std::shared_ptr<qnn::CompiledGraph> GraphFiles::write_partition(const Log& log, const BuiltPartition& partition,
                                                                const Recipe& recipe) const {
  const std::string& name = partition.plan.name;
  const Program* program = partition.compiled.program.get();
  if (!partition.compiled.graph || !(settings_.graph_json.is_on || ir_ || saver_)) return nullptr;
  if (program == nullptr) {
    log.write(Severity::warning,
              fmt::format("'{}' is precompiled, so there is no graph to write as JSON, as a DLC or with the Saver.",
                          printable(partition.plan.node_names.at(0))));
    return nullptr;
  }
  if (settings_.graph_json.is_on) {
    honour("dump_json_qnn_graph", [&] {
      outputs_.write(file_in(settings_.graph_json, name, ".json"), graph_purpose(), graph_json(*program));
      outputs_.write(file_in(settings_.graph_json, name, "_tensor_log.json"), tensor_log_purpose(),
                     tensor_log_json(partition));
    });
  }
  if (ir_) {
    honour("dump_qnn_ir_dlc", [&] {
      const std::filesystem::path path = file_in(settings_.dlc, name, ".dlc");
      outputs_.check(path, dlc_purpose());
      const os::Draft draft(path);
      {
        const qnn::CompiledGraph graph(log, std::make_shared<qnn::Context>(log, ir_, qnn::ContextOptions()), name,
                                       *program, {.dlc_path = draft.path()});
      }
      draft.publish();
    });
  }
  const std::lock_guard lock(mutex_);
  qnn::GraphOptions unprofiled = compiler_.graph;
  unprofiled.vtcm_mb = recipe.target.vtcm_mb;
  unprofiled.optimization_mode = recipe.optimization_mode;
  unprofiled.profile_level = qnn::ProfileLevel::off;
  return saver_ ? std::make_shared<qnn::CompiledGraph>(log, saver_, name, *program, unprofiled) : nullptr;
}

}  // namespace hexglass
