#pragma once

#include <atomic>
#include <mutex>

#include "base/outputs.h"
#include "plugin/options.h"

namespace hexglass {

// Writes the files that a session's options ask for, other than profiles and tensors.
class DebugFiles {
 public:
  DebugFiles(const Options& options, Outputs& outputs) : options_(options), outputs_(outputs) {}

  // Checks the files whose names are known by now, and starts the libraries that record graphs.
  void open(const Log& log, const qnn::Backend& backend);

  void write_report(const Plan& whole, const qnn::Backend& backend) const;
  void write_input_graph(const std::string& name, const Graph& graph);
  void write_op_trace(const std::filesystem::path& model, const Plan& whole, const qnn::Backend& backend) const;
  // Gives the Saver's copy of the graph, if there is one.
  std::shared_ptr<qnn::CompiledGraph> write_partition(const Log& log, const std::string& name,
                                                      const Partition& partition) const;

 private:
  std::filesystem::path op_trace_path() const { return options_.op_trace.folder / "qnn_op_trace.json"; }

  const Options& options_;
  Outputs& outputs_;
  std::shared_ptr<const qnn::Backend> ir_;
  std::shared_ptr<qnn::Context> saver_;
  // The Saver's context takes one graph at a time.
  mutable std::mutex mutex_;
  std::atomic<int> input_graphs_ = 0;
};

}  // namespace hexglass
