// Lets a lowering use that of another operator, for the quantised twins of float ops.
#pragma once

#include "lower/lowering.h"

namespace hexglass {

// What the operator is to be applied to, and to give.
struct InlinedNode {
  // Its key in all_operators().
  std::string name;
  int opset;
  std::vector<std::optional<Value>> inputs;
  // Nothing for one that is not wanted.
  std::vector<std::optional<TensorType>> outputs;
  std::map<std::string, Attribute> attributes;
};

// The outputs of `node`, computed with the builder of `op`.
std::vector<std::optional<Value>> inlined(Lowering& op, const InlinedNode& node);

// The node's attributes, but for those that its own lowering deals with.
std::map<std::string, Attribute> attributes_without(Lowering& op, std::initializer_list<std::string> names);

}  // namespace hexglass
