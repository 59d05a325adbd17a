#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "graph/graph.h"

namespace hexglass::pattern {

struct Term;
// Describes a value by how it is computed. A pattern that is used twice must match the same value both times.
using Pattern = std::shared_ptr<const Term>;

Pattern any();
// A constant with one element; if `number` is given, one that equals it as closely as exporters write it.
Pattern scalar(std::optional<double> number = std::nullopt);
// The first output of an ONNX node whose leading inputs match. Add and Mul match in either order.
Pattern op(std::string op_type, std::vector<Pattern> inputs);
// The first of `choices` that leads to a match.
Pattern either(std::vector<Pattern> choices);

class Match {
 public:
  explicit Match(const Graph& graph) : graph_(&graph) {}

  // Matches `root` against the first output of `node`, using only nodes that are `available`, and only if no value in
  // between is needed elsewhere.
  static std::optional<Match> at(const Graph& graph, NodeId node, const Pattern& root,
                                 const std::vector<bool>& available);

  const Graph& graph() const { return *graph_; }
  // Sorted, so the root is last.
  std::vector<NodeId> nodes() const;
  // kAbsent for a pattern in a choice that was not taken.
  ValueId id(const Pattern& pattern) const;
  const GraphValue& value(const Pattern& pattern) const { return graph_->values.at(id(pattern)); }
  const Node& node(const Pattern& pattern) const { return graph_->nodes.at(value(pattern).producer); }
  double number(const Pattern& pattern) const { return value(pattern).constant.value().scalar().value(); }

 private:
  using Rest = std::function<bool()>;
  bool bind(const Pattern& pattern, ValueId value, const Rest& rest);
  bool bind_term(const Term& term, ValueId value, const Rest& rest);
  bool bind_inputs(const Term& term, const std::vector<ValueId>& inputs, size_t first, const Rest& rest);

  const Graph* graph_;
  std::map<const Term*, ValueId> bound_;
};

}  // namespace hexglass::pattern
