// Which of a graph's values and sizes are settled as soon as its inputs' shapes are.
#pragma once

#include "graph/graph.h"

namespace hexglass {

// The most elements that a list of sizes is taken to have.
constexpr int64_t kLongestShape = 8;

// The inputs whose elements decide the shape of the node's result.
std::vector<ValueId> steering_inputs(const Node& node);

class Sizes {
 public:
  explicit Sizes(const Graph& graph);

  // Whether the node's results are constants once the shapes are fixed, as in the arithmetic after a Shape.
  bool folds(NodeId node) const { return folds_[node]; }
  // Whether the value is such a constant, and what reads it is better compiled with it than fed it.
  bool is_size(ValueId value) const;
  // The input whose elements, known only in a run, decide the shape of the node's result.
  std::optional<ValueId> deciding_data(const Node& node) const;

 private:
  bool is_settled(ValueId value) const;

  const Graph& graph_;
  std::vector<bool> folds_;
  // By value: some shape follows from its elements.
  std::vector<bool> steers_;
};

}  // namespace hexglass
