#pragma once

#include <set>

#include "graph/graph.h"
#include "planner/plan.h"

namespace hexglass {

// Makes one plan for the model out of ONNX Runtime's many questions. It asks about each subgraph before the main graph,
// asks about the unoptimised model and discards the answers when there are local functions, and asks again after
// expanding a function op that no provider took.
class Ledger {
 public:
  void record(const Graph& graph, Plan plan);
  // The latest plan was accepted.
  void confirm() { rounds_.back().is_confirmed = true; }

  // Whether the latest question may be followed by another about this model.
  bool expects_more() const { return expects_more_; }
  Plan& latest() { return rounds_.back().plan; }
  Plan whole_model() const;
  // Of all nodes, whichever provider has them.
  const std::set<std::string>& node_names() const { return node_names_; }
  const std::set<std::string>& op_types() const { return op_types_; }

 private:
  struct Round {
    Plan plan;
    bool is_main_graph = false;
    bool is_confirmed = false;
  };

  std::vector<Round> rounds_;
  std::set<std::string> node_names_, op_types_;
  bool awaits_expansion_ = false;
  bool expects_more_ = false;
};

// A call to a local function, or a custom op: ONNX Runtime gives a plugin no way to tell them apart.
bool may_be_local_function(const Node& node);

}  // namespace hexglass
