#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "compiler/settings.h"
#include "qnn/chips.h"

namespace hexglass {

struct Options {
  std::optional<std::filesystem::path> backend_path;
  std::optional<qnn::Chip> soc_model;
  // 0 if not given.
  int htp_arch = 0;
  bool raw_backend_log = false;
  bool fails_on_compile_error = false;
  std::optional<std::filesystem::path> report_path;
  CompilerSettings compiler;
};

// Reads a session's config entries, among which a provider option is "ep.<provider in lower case>.<key>". Any fault is
// an Error that names the option.
Options parse_options(const std::map<std::string, std::string>& entries, const std::string& provider);

// The chip to ask the backend for; nothing leaves the choice to it.
std::optional<qnn::Chip> requested_chip(const Options& options);

// Checks the options against the chip that was settled on, and fills in the defaults that depend on it.
void fit_to_chip(Options& options, const qnn::Chip& chip);

// The Markdown table of docs/options.md.
std::string options_table();

}  // namespace hexglass
