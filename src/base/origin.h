#pragma once

#include <string>
#include <vector>

namespace hexglass {

// A node's position in its Graph.
using NodeId = int;

// Where in the user's model an op or a tensor came from.
struct Origin {
  std::vector<NodeId> nodes;
  // The ONNX value that a tensor holds, in ONNX's layout; empty for a step in between.
  std::string value;
};

}  // namespace hexglass
