// A part of a graph whose shapes are known only when it runs. It is compiled for each set of shapes that it meets.
#pragma once

#include "graph/sizes.h"

namespace hexglass {

// It holds no view of the graph, so it may outlive it.
struct Region {
  enum class Role {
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
};

// Whether ONNX Runtime's model editor can make the node again.
bool can_be_rebuilt(const Graph& graph, const Node& node);

// Before opset 16, ONNX Runtime infers no shape for a comparison that includes equality. A region spells it out.
bool hides_its_shape(const Node& node);

// The shape of a region's value, as far as the model fixes it and inference within the region could not.
std::optional<Shape> shape_to_declare(const Region& region, ValueId value);

// `nodes` are sorted.
Region region_of(const Graph& graph, const Sizes& sizes, const std::vector<NodeId>& nodes);

}  // namespace hexglass
