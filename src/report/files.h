// What the writers of a session's files share.
#pragma once

#include <optional>

#include "base/outputs.h"

namespace hexglass {

// A file that is written only if its switch is on.
struct DebugOutput {
  bool is_on = false;
  std::filesystem::path folder = ".";
};

// The files that a session's options ask for, other than profiles and tensors.
struct FileSettings {
  std::optional<std::filesystem::path> report_path;
  DebugOutput graph_json, input_graph_json, op_trace, dlc;
  std::filesystem::path ir_path = "libQnnIr.so";
  std::optional<std::filesystem::path> saver_path;
};

// A failure of `write` becomes one that names the option.
void honour(const char* option, const std::function<void()>& write);

// For files that are known by their first bytes.
Purpose beginning_with(std::string noun, std::string_view start);

}  // namespace hexglass
