#pragma once

#include <string>
#include <vector>

namespace hexglass {

// A node's position in its Graph.
using NodeId = int;

// Where in the user's model an op or a tensor came from.
struct Origin {
  std::vector<NodeId> nodes;
};

}  // namespace hexglass
