#pragma once

#include "dump/settings.h"
#include "options/tuning.h"
#include "planner/settings.h"
#include "precompiled/exporting.h"
#include "report/files.h"
#include "runtime/profiler.h"
#include "runtime/repairer.h"
#include "runtime/run_control.h"

namespace hexglass {

// A session's config entries, among which a provider option is "ep.<provider in lower case>.<key>".
using ConfigEntries = std::map<std::string, std::string>;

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
  bool logs_findings = true;
  std::vector<std::string> op_types_with_affinity;
  bool fails_on_compile_error = false;
  // By default it follows from the size of a region's weights.
  std::optional<int> max_shapes;
  bool pads_shapes = true;
  VerifySettings verify;
  PlannerSettings planner;
  // That of each Piece's first build.
  Recipe recipe;
  std::optional<int> optimization_mode;
  std::optional<Tuning> tuning;

  bool prepares_and_loads = false;
  std::filesystem::path context_file_path;
  ExportSettings exporting;

  RunSettings running;

  ProfilerSettings profiling;
  FileSettings files;
  bool validates_with_ir = false;
  std::optional<dump::Settings> dump;

  // Those that options name, and that no output may replace.
  std::vector<std::filesystem::path> files_read;
  // About options that cannot have an effect without another.
  std::vector<std::string> warnings;
};

// Any fault is an Error that names the option. startup.h resolves the result.
Options parse_options(const ConfigEntries& entries, const std::string& provider);

// The option report_path alone, for a session whose other options are at fault.
std::optional<std::filesystem::path> report_path_in(const ConfigEntries& entries, const std::string& provider);

// What the provider's options start with.
std::string option_prefix(const std::string& provider);

// The chip to ask the backend for; nothing leaves the choice to it.
std::optional<qnn::Chip> requested_chip(const Options& options);

// Checks the options against the backend and its chip, and fills in the defaults that depend on them.
Options fitted_to_backend(Options options, const qnn::Backend& backend);

// Why a session with these options only writes files; empty if it runs.
std::string why_it_cannot_run(const Options& options, const qnn::Backend& backend);

// `recipe` with one of its options set anew; nothing if `key` is none of those.
std::optional<Recipe> with_recipe_option(const Options& options, const Recipe& recipe, std::string_view key,
                                         const std::string& value);

}  // namespace hexglass
