#include "graph/pattern.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace hexglass::pattern {

struct Term {
  enum class Kind { any, scalar, op, either } kind;
  std::optional<double> number;
  std::string op_type;
  std::vector<Pattern> parts;
};

Pattern any() { return std::make_shared<Term>(Term{.kind = Term::Kind::any}); }

Pattern scalar(std::optional<double> number) {
  return std::make_shared<Term>(Term{.kind = Term::Kind::scalar, .number = number});
}

Pattern op(std::string op_type, std::vector<Pattern> inputs) {
  return std::make_shared<Term>(
      Term{.kind = Term::Kind::op, .op_type = std::move(op_type), .parts = std::move(inputs)});
}

Pattern either(std::vector<Pattern> choices) {
  return std::make_shared<Term>(Term{.kind = Term::Kind::either, .parts = std::move(choices)});
}

namespace {

bool is_scalar(const GraphValue& value, std::optional<double> wanted) {
  const std::optional<double> number = value.constant ? value.constant->scalar() : std::nullopt;
  if (!number || !wanted) return number.has_value();
  // A whole number can be stored exactly, so a near miss is another number. Others may be rounded to FP16.
  const double tolerance = *wanted == std::floor(*wanted) ? 0 : 5e-4 * std::abs(*wanted);
  return std::abs(*number - *wanted) <= tolerance;
}

}  // namespace

std::optional<Match> Match::at(const Graph& graph, NodeId node, const Pattern& root,
                               const std::vector<bool>& available) {
  Match match(graph);
  const auto is_self_contained = [&] {
    const std::vector<NodeId> members = match.nodes();
    return std::ranges::all_of(members, [&](NodeId member) {
      const auto escapes = [&](ValueId output) { return output != kAbsent && graph.escapes(output, members); };
      return available[member] && (member == node || std::ranges::none_of(graph.nodes[member].outputs, escapes));
    });
  };
  if (!match.bind(root, graph.nodes[node].output(0), is_self_contained)) return std::nullopt;
  return match;
}

std::vector<NodeId> Match::nodes() const {
  std::set<NodeId> members;
  for (const auto& [term, value] : bound_) {
    if (term->kind == Term::Kind::op) members.insert(graph_->values[value].producer);
  }
  return {members.begin(), members.end()};
}

ValueId Match::id(const Pattern& pattern) const {
  const auto found = bound_.find(pattern.get());
  return found == bound_.end() ? kAbsent : found->second;
}

// `rest` matches all that remains, so that a choice made here can be undone when a later part fails.
bool Match::bind(const Pattern& pattern, ValueId value, const Rest& rest) {
  if (value == kAbsent) return false;
  const auto [entry, is_new] = bound_.emplace(pattern.get(), value);
  if (!is_new) return entry->second == value && rest();
  if (bind_term(*pattern, value, rest)) return true;
  bound_.erase(entry);
  return false;
}

bool Match::bind_term(const Term& term, ValueId value, const Rest& rest) {
  const GraphValue& info = graph_->values[value];
  switch (term.kind) {
    case Term::Kind::any: return rest();
    case Term::Kind::scalar: return is_scalar(info, term.number) && rest();
    case Term::Kind::either:
      return std::ranges::any_of(term.parts, [&](const Pattern& choice) { return bind(choice, value, rest); });
    case Term::Kind::op: break;
  }
  if (info.producer == kAbsent) return false;
  const Node& node = graph_->nodes[info.producer];
  if (node.op_type != term.op_type || !node.domain.empty() || node.output(0) != value) return false;
  if (bind_inputs(term, node.inputs, 0, rest)) return true;
  const bool commutes = node.op_type == "Add" || node.op_type == "Mul";
  return commutes && bind_inputs(term, {node.input(1), node.input(0)}, 0, rest);
}

bool Match::bind_inputs(const Term& term, const std::vector<ValueId>& inputs, size_t first, const Rest& rest) {
  if (first == term.parts.size()) return rest();
  return first < inputs.size() &&
         bind(term.parts[first], inputs[first], [&] { return bind_inputs(term, inputs, first + 1, rest); });
}

}  // namespace hexglass::pattern
