#pragma once

#include <atomic>
#include <mutex>

#include "compiler/settings.h"
#include "planner/build.h"
#include "report/files.h"

namespace hexglass {

// Writes graphs for Qualcomm's tools: as JSON, as DLC files, and with the Saver.
class GraphFiles {
 public:
  GraphFiles(const FileSettings& settings, const CompilerSettings& compiler, Outputs& outputs)
      : settings_(settings), compiler_(compiler), outputs_(outputs) {}

  // Checks the files whose names are known by now, and starts the libraries that record graphs.
  void open(const Log& log, const qnn::Backend& backend);

  void write_input_graph(const std::string& name, const Graph& graph);
  // Gives the Saver's copy of the graph, if there is one.
  std::shared_ptr<qnn::CompiledGraph> write_partition(const Log& log, const BuiltPartition& partition,
                                                      const Recipe& recipe) const;

 private:
  const FileSettings& settings_;
  const CompilerSettings& compiler_;
  Outputs& outputs_;
  std::shared_ptr<const qnn::Backend> ir_;
  std::shared_ptr<qnn::Context> saver_;
  // The Saver's context takes one graph at a time.
  mutable std::mutex mutex_;
  std::atomic<int> input_graphs_ = 0;
};

}  // namespace hexglass
