// How a pass changes a program: a rule looks at one op at a time, and may build its replacement.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "passes/settings.h"
#include "program/builder.h"

namespace hexglass {

struct PassContext {
  // Whether the backend validates an op of a program.
  std::function<bool(const Program&, const Op&)> accepts;
  PassSettings settings;
  SpeedSettings speed;
  // See Recipe.
  int headroom = 0;
  // The op type of a node of the model; may be unset.
  std::function<std::string(NodeId)> op_type_of;
  // How many ops rules have replaced so far.
  int replacements = 0;
};

// The builder of a rule. It also knows who reads each tensor.
class Rewriter : public Builder {
 public:
  Rewriter(Program& program, const SpeedSettings& settings);

  const SpeedSettings& settings() const { return settings_; }
  Value input(const Op& op, size_t index) { return value(op.inputs.at(index)); }
  Value output(const Op& op) { return value(op.outputs[0]); }

  // The op that computes `x`, if it has one result and nothing else reads that. Only such an op can be rebuilt without
  // doing its work twice.
  std::optional<Op> sole_source(Value x) const;
  std::optional<Op> sole_source(Value x, OpType op_type) const;
  // The tensors that nothing would need without `op`, back to the results of the nearest FullyConnected ops.
  std::set<TensorId> read_only_for(const Op& op) const;
  // The new ops stand for `op` too.
  void absorb(const Op& op);
  // `op` again, absorbed, with other inputs and perhaps another result.
  Value again(const Op& op, const std::vector<Value>& inputs, const std::optional<TensorType>& result = std::nullopt);

  // For apply_rule, before a rule looks at `op`, and after it has replaced a tensor.
  void start_on(const Op& op);
  void pass_readers(TensorId from, TensorId to) { readers_[to] += readers(from); }

 private:
  int readers(TensorId id) const;
  std::vector<NodeId> origin_with(const Op& op) const;

  const SpeedSettings& settings_;
  std::map<TensorId, int> readers_;
  std::vector<NodeId> absorbed_;
};

// The values that replace an op's outputs, or none to keep it.
struct Replacement : std::vector<Value> {
  Replacement(std::vector<Value> values) : std::vector<Value>(std::move(values)) {}  // NOLINT(*-explicit-*)
  Replacement(std::optional<Value> only) {                                           // NOLINT(*-explicit-*)
    if (only) push_back(*only);
  }
};

// Looks at one op, whose inputs have already been rewritten.
using Rule = std::function<Replacement(Rewriter&, const Op&)>;

// Hears of an op whose replacement cannot be made, before the op is kept. `guards` fired on the way to it.
using OnRefusal = std::function<void(const Op& op, std::span<const std::string_view> guards, const std::string& why)>;

// Offers each op to `rule` in order. A replacement is kept only if the backend accepts all of its new ops.
// Returns whether any was.
bool apply_rule(Program& program, PassContext& context, const Rule& rule, const OnRefusal& on_refusal = {});

}  // namespace hexglass
