#include "session/ledger.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace hexglass {
namespace {

// ONNX defines these as functions and the CPU has no kernel for them, so a refused one comes back as its body.
bool will_be_expanded(const Verdict& verdict) {
  static const std::set<std::string> kFunctionOps = {"Bernoulli",     "CastLike",
                                                     "CenterCropPad", "GroupNormalization",
                                                     "HardSwish",     "LinearAttention",
                                                     "Mish",          "NegativeLogLikelihoodLoss",
                                                     "SequenceMap",   "SoftmaxCrossEntropyLoss",
                                                     "SwiGLU",        "Swish"};
  return verdict.refusal && verdict.domain.empty() && kFunctionOps.contains(verdict.op_type);
}

}  // namespace

bool may_be_local_function(const Node& node) {
  const bool is_built_in =
      node.domain.empty() || node.domain == "ai.onnx.ml" || node.domain.starts_with("com.microsoft");
  return !is_built_in && node.provider.empty();
}

void Ledger::record(const Graph& graph, Plan plan) {
  const bool is_main_graph = graph.parent.empty();
  // The CPU is asked last, so it has nodes only after a round that counted.
  const bool cpu_has_nodes = std::ranges::count(graph.nodes, "CPUExecutionProvider", &Node::provider) > 0;
  const auto previous =
      std::find_if(rounds_.rbegin(), rounds_.rend(), [](const Round& round) { return round.is_main_graph; });
  if (is_main_graph && previous != rounds_.rend() && !previous->is_confirmed && !cpu_has_nodes) {
    const auto kept = std::find_if(previous, rounds_.rend(),
                                   [](const Round& round) { return round.is_confirmed && round.is_main_graph; });
    rounds_.erase(kept.base(), previous.base());
  }

  for (const Node& node : graph.nodes) {
    node_names_.emplace(trimmed(node.name));
    op_types_.insert(node.op_type);
  }
  if (std::erase_if(plan.verdicts, will_be_expanded) > 0) awaits_expansion_ = true;
  expects_more_ = !is_main_graph || std::exchange(awaits_expansion_, false);
  rounds_.push_back({std::move(plan), is_main_graph});
}

Plan Ledger::whole_model() const {
  Plan whole;
  for (const Round& round : rounds_) whole.append(round.plan);
  return whole;
}

}  // namespace hexglass
