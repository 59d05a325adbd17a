#pragma once

#include "plugin/tuning.h"
#include "precompiled/exporting.h"
#include "runtime/power.h"
#include "runtime/profiler.h"

namespace hexglass {

// A file that is written only if its switch is on.
struct DebugOutput {
  bool is_on = false;
  std::filesystem::path folder = ".";
};

struct Options {
  std::optional<std::filesystem::path> backend_path;
  std::string backend_type = "htp";
  bool checks_version = true;
  // Several only for a precompiled model. Each may be empty.
  std::vector<qnn::Chip> soc_models;
  std::vector<int> htp_archs, vtcm_mbs;
  uint32_t device_id = 0;
  std::vector<qnn::OpPackage> op_packages;
  bool raw_backend_log = false;
  bool fails_on_compile_error = false;
  int max_shapes = 4;
  std::optional<std::filesystem::path> report_path;
  CompilerSettings compiler;
  std::optional<int> optimization_mode;
  std::optional<Tuning> tuning;

  bool prepares_and_loads = false;
  std::filesystem::path context_file_path;
  ExportSettings exporting;

  PerformanceMode performance_mode;
  uint32_t rpc_latency = 0;

  ProfilerSettings profiling;
  DebugOutput graph_json, input_graph_json, op_trace, dlc;
  std::filesystem::path ir_path = "libQnnIr.so";
  bool validates_with_ir = false;
  std::optional<std::filesystem::path> saver_path;

  // Those that options name, and that no output may replace.
  std::vector<std::filesystem::path> files_read;
  // About options that cannot have an effect without another.
  std::vector<std::string> warnings;
};

// Reads a session's config entries, among which a provider option is "ep.<provider in lower case>.<key>". Any fault is
// an Error that names the option.
Options parse_options(const std::map<std::string, std::string>& entries, const std::string& provider);

// The chip to ask the backend for; nothing leaves the choice to it.
std::optional<qnn::Chip> requested_chip(const Options& options);

// Checks the options against the backend and its chip, and fills in the defaults that depend on them.
void fit_to_backend(Options& options, const qnn::Backend& backend);

}  // namespace hexglass
