#pragma once

#include "planner/watch.h"
#include "runtime/findings.h"
#include "runtime/run.h"

namespace hexglass {

// Reads a partition's Watch against the numbers of one run.
class Watcher {
 public:
  Watcher(Watch watch, const qnn::Endpoints& endpoints);

  void look_at_inputs(const Reaches& reaches, Findings& findings) const;
  // `sentinels` is empty where the graph has no output for them.
  void look_at_results(const Reaches& reaches, std::span<const float> sentinels, Findings& findings) const;
  const Watch& watch() const { return watch_; }

 private:
  const Watch watch_;
  // By name, among the graph's endpoints.
  std::map<std::string, size_t> input_positions_;
  // For each of the Watch's edges; nothing for one that the graph lacks.
  std::vector<std::optional<size_t>> watched_inputs_, watched_outputs_;
  std::vector<size_t> integer_inputs_;
};

}  // namespace hexglass
