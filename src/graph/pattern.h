#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "graph/graph.h"

namespace hexglass::pattern {

struct Term;
// Describes a value by how it is computed. A pattern that is used twice must match the same value both times.
using Pattern = std::shared_ptr<const Term>;

Pattern any();
// A constant with one element, of any rank; if `number` is given, one that equals it as closely as exporters write it.
Pattern scalar(std::optional<double> number = std::nullopt);
// The first output of an ONNX node that has these inputs, no others, and no attributes but those named. Whoever names
// an attribute must account for it. Add, Mul and Max match in either order, and a Sum of two counts as an Add.
Pattern op(std::string op_type, std::vector<Pattern> inputs, std::set<std::string> attributes = {});
// The same for a node that may have any further inputs and attributes, for all of which the caller accounts.
Pattern op_with_settings(std::string op_type, std::vector<Pattern> leading_inputs);
// The first of `choices` that leads to a match.
Pattern either(std::vector<Pattern> choices);
// `source`, after any number of nodes that only change its type, or its shape to one that no run can alter.
Pattern rearranged(Pattern source);
// Matches as `source` does, but its nodes stay outside the match, so that others may read them.
Pattern shared(Pattern source);

class Match {
 public:
  using Accept = std::function<bool(const Match&)>;

  // Offers `accept` each way in which `root` matches the first output of `node`, until it takes one. A match uses only
  // nodes that are `available`, and no value within it is needed elsewhere.
  static bool find(const Graph& graph, NodeId node, const Pattern& root, const std::vector<bool>& available,
                   const Accept& accept);

  const Graph& graph() const { return *graph_; }
  // Sorted, so the root is last.
  std::vector<NodeId> nodes() const;
  // The same, with the nodes of shared patterns.
  std::vector<NodeId> nodes_seen() const;
  // False for a pattern in a choice that was not taken.
  bool has(const Pattern& pattern) const { return id(pattern) != kAbsent; }
  ValueId id(const Pattern& pattern) const;
  const GraphValue& value(const Pattern& pattern) const { return graph_->values.at(id(pattern)); }
  const Node& node(const Pattern& pattern) const { return graph_->nodes.at(value(pattern).producer); }
  double number(const Pattern& pattern) const { return value(pattern).constant.value().scalar().value(); }

 private:
  using Rest = std::function<bool()>;
  struct Visit {
    NodeId node;
    bool is_shared;
  };

  explicit Match(const Graph& graph) : graph_(&graph) {}
  bool bind(const Pattern& pattern, ValueId value, const Rest& rest);
  bool bind_term(const Term& term, ValueId value, const Rest& rest);
  bool bind_node(const Term& term, const Node& node, const Rest& rest);
  bool bind_inputs(const Term& term, const std::vector<ValueId>& inputs, size_t first, const Rest& rest);
  bool visiting(NodeId node, const Rest& rest);
  bool sharing(bool is_shared, const Rest& rest);

  const Graph* graph_;
  std::map<const Term*, ValueId> bound_;
  std::vector<Visit> visits_;
  bool is_shared_ = false;
};

// Whether the node keeps its input's elements and their order, and gives them another shape.
bool only_reshapes(const Node& node);

}  // namespace hexglass::pattern
