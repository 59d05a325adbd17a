// Every pass over a program, in the order in which they run.
#pragma once

#include "base/error.h"
#include "passes/rule.h"

namespace hexglass {

enum class Phase {
  // Removes what the lowerings have put around themselves.
  simplify,
  // Keeps values within what FP16 holds.
  numerics,
  speed,
  // Proves that values fit FP16, rescales those that may not, and watches the rest. It follows speed, whose rules a
  // sentinel would hinder as a second reader.
  range,
  // Gives each op the types in which it is compiled. It follows speed, whose rules look at float32 weights.
  types,
  // Steers round the compiler's faults. The program goes to the compiler as these leave it.
  guards
};

// It changes no op, but has a name like the others.
constexpr const char* kHigherEffort = "higher_effort";

struct SpeedRewrite {
  const char* name;
  // For docs/rewrites.md.
  const char *effect, *conditions;
};

using PassFunction = std::function<void(Program&, PassContext&)>;

struct Pass {
  Phase phase;
  PassFunction apply;
  // Null if it always runs.
  bool PassSettings::*only_if = nullptr;
  // Cleans up, if the pass has replaced anything.
  PassFunction after_change;
  // Set if a Recipe may turn it off.
  std::optional<SpeedRewrite> rewrite;
};

const std::vector<Pass>& all_passes();

// An op meets a fault of the compiler, and the form that avoids it cannot be made.
// The text completes "The node stays on the CPU because ...".
class GuardRefused : public Error {
 public:
  GuardRefused(const std::string& text, std::vector<NodeId> nodes) : Error(text), nodes_(std::move(nodes)) {}
  const std::vector<NodeId>& nodes() const { return nodes_; }

 private:
  std::vector<NodeId> nodes_;
};

// Gives the names of the rewrites for speed that changed something. Throws GuardRefused.
std::vector<std::string> run_passes(Program& program, PassContext context, bool with_speed);

// In the order in which they run.
std::vector<SpeedRewrite> speed_rewrites();

}  // namespace hexglass
