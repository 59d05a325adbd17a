#include "graph/pattern.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hexglass::pattern {

struct Term {
  enum class Kind { any, scalar, op, either, rearranged, shared } kind;
  std::optional<double> number;
  std::string op_type;
  std::vector<Pattern> parts;
  std::set<std::string> attributes;
  bool has_settings = false;
};

namespace {

// Bounds the search, and its stack, along a chain of Reshapes.
constexpr size_t kMostVisits = 40;

Pattern pattern_of(Term term) { return std::make_shared<Term>(std::move(term)); }

bool is_scalar(const GraphValue& value, std::optional<double> wanted) {
  const std::optional<double> number = value.constant ? value.constant->scalar() : std::nullopt;
  if (!number || !wanted) return number.has_value();
  // A whole number can be stored exactly, so a near miss is another number. Others may be rounded to FP16.
  const double tolerance = *wanted == std::floor(*wanted) ? 0 : 5e-4 * std::abs(*wanted);
  return std::abs(*number - *wanted) <= tolerance;
}

// Whether the term accounts for all that the node is given.
bool covers(const Term& term, const Node& node) {
  if (!node.domain.empty() || (node.op_type == "Sum" ? "Add" : node.op_type) != term.op_type) return false;
  if (term.has_settings) return true;
  for (size_t index = term.parts.size(); index < node.inputs.size(); ++index) {
    if (node.inputs[index] != kAbsent) return false;
  }
  return std::ranges::all_of(node.attributes, [&](const auto& entry) { return term.attributes.contains(entry.first); });
}

bool only_rearranges(const Graph& graph, const Node& node) {
  if (!node.domain.empty() || !(only_reshapes(node) || node.op_type == "Cast" || node.op_type == "Expand"))
    return false;
  if (node.input(1) == kAbsent) return true;
  const GraphValue& sizes = graph.values[node.input(1)];
  return sizes.constant || (sizes.producer != kAbsent && graph.nodes[sizes.producer].op_type == "Shape");
}

}  // namespace

Pattern any() { return pattern_of({.kind = Term::Kind::any}); }

Pattern scalar(std::optional<double> number) { return pattern_of({.kind = Term::Kind::scalar, .number = number}); }

Pattern op(std::string op_type, std::vector<Pattern> inputs, std::set<std::string> attributes) {
  return pattern_of({.kind = Term::Kind::op,
                     .op_type = std::move(op_type),
                     .parts = std::move(inputs),
                     .attributes = std::move(attributes)});
}

Pattern op_with_settings(std::string op_type, std::vector<Pattern> leading_inputs) {
  return pattern_of({.kind = Term::Kind::op,
                     .op_type = std::move(op_type),
                     .parts = std::move(leading_inputs),
                     .has_settings = true});
}

Pattern either(std::vector<Pattern> choices) {
  return pattern_of({.kind = Term::Kind::either, .parts = std::move(choices)});
}

Pattern rearranged(Pattern source) {
  return pattern_of({.kind = Term::Kind::rearranged, .parts = {std::move(source)}});
}

Pattern shared(Pattern source) { return pattern_of({.kind = Term::Kind::shared, .parts = {std::move(source)}}); }

bool only_reshapes(const Node& node) {
  static const std::set<std::string> kReshaping = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"};
  return node.domain.empty() && kReshaping.contains(node.op_type);
}

bool Match::find(const Graph& graph, NodeId node, const Pattern& root, const std::vector<bool>& available,
                 const Accept& accept) {
  Match match(graph);
  return match.bind(root, graph.nodes[node].output(0), [&] {
    const std::vector<NodeId> members = match.nodes();
    const auto escapes = [&](ValueId output) { return output != kAbsent && graph.escapes(output, members); };
    const auto is_free = [&](NodeId member) {
      return available[member] && (member == node || std::ranges::none_of(graph.nodes[member].outputs, escapes));
    };
    return std::ranges::all_of(members, is_free) && accept(match);
  });
}

std::vector<NodeId> Match::nodes() const {
  std::set<NodeId> members;
  for (const Visit& visit : visits_) {
    if (!visit.is_shared) members.insert(visit.node);
  }
  return {members.begin(), members.end()};
}

std::vector<NodeId> Match::nodes_seen() const {
  std::set<NodeId> seen;
  for (const Visit& visit : visits_) seen.insert(visit.node);
  return {seen.begin(), seen.end()};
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
  const Node* node = info.producer != kAbsent ? &graph_->nodes[info.producer] : nullptr;
  switch (term.kind) {
    case Term::Kind::any: return rest();
    case Term::Kind::scalar: return is_scalar(info, term.number) && rest();
    case Term::Kind::either:
      return std::ranges::any_of(term.parts, [&](const Pattern& choice) { return bind(choice, value, rest); });
    case Term::Kind::shared: {
      const bool was_shared = is_shared_;
      return sharing(true, [&] { return bind(term.parts[0], value, [&] { return sharing(was_shared, rest); }); });
    }
    case Term::Kind::rearranged:
      return bind(term.parts[0], value, rest) ||
             (node != nullptr && visits_.size() < kMostVisits && only_rearranges(*graph_, *node) &&
              visiting(info.producer, [&] { return bind_term(term, node->input(0), rest); }));
    case Term::Kind::op: break;
  }
  return node != nullptr && node->output(0) == value && covers(term, *node) &&
         visiting(info.producer, [&] { return bind_node(term, *node, rest); });
}

bool Match::bind_node(const Term& term, const Node& node, const Rest& rest) {
  if (bind_inputs(term, node.inputs, 0, rest)) return true;
  const bool commutes = term.op_type == "Add" || term.op_type == "Mul" || term.op_type == "Max";
  return commutes && bind_inputs(term, {node.input(1), node.input(0)}, 0, rest);
}

bool Match::bind_inputs(const Term& term, const std::vector<ValueId>& inputs, size_t first, const Rest& rest) {
  if (first == term.parts.size()) return rest();
  return first < inputs.size() &&
         bind(term.parts[first], inputs[first], [&] { return bind_inputs(term, inputs, first + 1, rest); });
}

bool Match::visiting(NodeId node, const Rest& rest) {
  visits_.push_back({node, is_shared_});
  if (rest()) return true;
  visits_.pop_back();
  return false;
}

bool Match::sharing(bool is_shared, const Rest& rest) {
  const bool before = std::exchange(is_shared_, is_shared);
  const bool has_matched = rest();
  is_shared_ = before;
  return has_matched;
}

}  // namespace hexglass::pattern
