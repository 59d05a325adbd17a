// The file that `hexglass tune` writes, and that the option tuning_path names.
#pragma once

#include <filesystem>

#include "graph/graph.h"
#include "passes/settings.h"

namespace hexglass {

struct Tuning {
  // Of the model that it was made for, with its sizes fixed and as it is; see fingerprint_of.
  std::set<std::string> fingerprints;
  int soc_model = 0;
  std::optional<int> optimization_mode;
  SpeedSettings speed;
};

// An Error says what is wrong with the text.
Tuning parse_tuning(std::string_view text);

// The names in a list for disable_rewrites, with "all" spelled out.
std::set<std::string> rewrites_called(const std::vector<std::string>& names);

// Covers a graph's inputs, weights and kinds of work. It leaves out what ONNX Runtime's optimisations add and remove,
// which changes from one version to the next.
std::string fingerprint_of(const Graph& graph);

}  // namespace hexglass
