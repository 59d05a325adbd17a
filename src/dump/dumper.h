#pragma once

#include <functional>
#include <mutex>

#include "dump/store.h"

namespace hexglass::dump {

DumpedNode describe_node(const Graph& graph, const Node& node);

// Where the dumps of one session go.
class Dumper {
 public:
  Dumper(Settings settings, std::string provider, std::shared_ptr<const Outputs> outputs);

  const Settings& settings() const { return settings_; }
  // Fails if dumping these nodes would lose a file.
  void check(const std::vector<DumpedNode>& nodes);

  // A value by name; nothing if the NPU does not compute it.
  using Lookup = std::function<std::optional<Constant>(const std::string&)>;

  // One run of one partition. Runs take turns, and one that is not finished leaves a database as it was.
  class Run {
   public:
    Run(Dumper& dumper, int64_t step);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

    // `node` must live as long as the dumper is used.
    void dump(const DumpedNode& node, const Lookup& lookup);
    void finish();

   private:
    std::string dump_edge(const DumpedNode& node, const Edge& edge, bool is_input,
                          const std::optional<Constant>& value);

    Dumper& dumper_;
    const Settings& settings_;
    const std::lock_guard<std::mutex> lock_;
    std::vector<std::string> overflowing_nodes_;
    bool is_finished_ = false;
  };

 private:
  const Settings settings_;
  const std::string provider_;
  const std::shared_ptr<const Outputs> outputs_;
  std::mutex mutex_;
  // Null when values go to standard output.
  std::unique_ptr<Store> store_;
};

}  // namespace hexglass::dump
