// The guards that look at whole programs. Those that one op decides are applied where it is built.
#pragma once

#include "base/error.h"
#include "rewrite/pass.h"

namespace hexglass {

// An op meets a fault of the compiler, and the form that avoids it cannot be made.
// The text completes "The node stays on the CPU because ...".
class GuardRefused : public Error {
 public:
  GuardRefused(const std::string& text, std::vector<NodeId> nodes) : Error(text), nodes_(std::move(nodes)) {}
  const std::vector<NodeId>& nodes() const { return nodes_; }

 private:
  std::vector<NodeId> nodes_;
};

struct GuardSettings {
  bool overflows_to_nan = false;
  // Other programs than this plugin may run the result, and expect ONNX's types.
  bool keeps_port_types = false;
};

// The last change to a program, which goes to the compiler as this leaves it. Throws GuardRefused.
void apply_guards(Program& program, const Accepts& accepts, const GuardSettings& settings);

}  // namespace hexglass
