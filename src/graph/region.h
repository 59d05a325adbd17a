// Nodes that are cut out of a graph, so that they can be compiled later: for the shapes that a run brings, or anew.
#pragma once

#include "graph/sizes.h"

namespace hexglass {

// It holds no view of the graph, so it may outlive it.
struct Region {
  enum class Role {
    // Its shape is the model's.
    fixed,
    // Compiled for its shape.
    data,
    // Compiled for its elements; see Sizes::is_size.
    size,
    // One of the model's initialisers.
    weight
  };
  struct Input {
    ValueId value;
    Role role;
  };

  // Its values have no constants.
  Graph graph;
  std::vector<Input> inputs;
  std::vector<ValueId> outputs;
  // Whether the shapes that are inferred for its outputs may be wrong; see may_be_misinferred.
  bool has_doubtful_shapes = false;
  // Whether its shapes are known only when it runs.
  bool is_open = true;

  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
};

// Whether the node has only numeric tensors and no subgraph, and so can wait for the shapes of a run.
bool can_wait_for_shapes(const Graph& graph, const Node& node);

// Before opset 16, ONNX Runtime infers no shape for a comparison that includes equality. A region spells it out.
bool hides_its_shape(const Node& node);

// The shape of a region's value, as far as the model fixes it and inference within the region could not.
std::optional<Shape> shape_to_declare(const Region& region, ValueId value);

// `nodes` are sorted.
Region open_region_of(const Graph& graph, const Sizes& sizes, const std::vector<NodeId>& nodes);
Region fixed_region_of(const Graph& graph, const std::vector<NodeId>& nodes);

}  // namespace hexglass
