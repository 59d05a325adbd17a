#include "graph/statistics.h"

#include <algorithm>
#include <cmath>

namespace hexglass::pattern {
namespace {

// Sorted, and counted from the end, since a constant of a higher rank puts axes in front. Empty if they are not known.
Axes axes_from_end(const Graph& graph, const Node& reduction) {
  const int64_t rank = std::ssize(graph.values[reduction.input(0)].shape.value());
  Axes axes;
  if (const auto* attribute = reduction.attribute<Axes>("axes")) axes = *attribute;
  if (reduction.input(1) != kAbsent) {
    const std::optional<Constant>& given = graph.values[reduction.input(1)].constant;
    if (!given) return {};
    axes = given->integers();
  }
  const auto* noop = reduction.attribute<int64_t>("noop_with_empty_axes");
  if (axes.empty() && (noop == nullptr || *noop == 0)) axes = axis_range(0, rank);
  if (std::ranges::any_of(axes, [&](int64_t axis) { return axis < -rank || axis >= rank; })) return {};
  for (int64_t& axis : axes) axis -= axis >= 0 ? rank : 0;
  std::ranges::sort(axes);
  return std::ranges::adjacent_find(axes) == axes.end() ? axes : Axes{};
}

bool is_on_fixed_floats(const Graph& graph, const Node& node) {
  const auto is_fixed = [&](ValueId id) { return id == kAbsent || graph.values[id].is_static(); };
  const GraphValue &operand = graph.values[node.input(0)], &result = graph.values[node.output(0)];
  return is_float(operand.type) && is_float(result.type) && result.is_static() && !result.is_empty() &&
         std::ranges::all_of(node.inputs, is_fixed);
}

// The rows of a tensor: its elements that differ only along the reduced axes.
class Rows {
 public:
  Rows(const Shape& whole, const Axes& axes) : whole_(whole), kept_(whole) {
    for (const int64_t axis : axes) kept_[axis] = 1;
  }

  bool has_one_for_each(const Shape& shape) const { return element_count(shape) == element_count(kept_); }

  // Whether broadcasting takes each row of a tensor of this shape to the same row.
  bool lines_up(const Shape& shape) const {
    const int64_t rank = std::max(std::ssize(shape), std::ssize(whole_));
    const Shape given = padded_to_rank(shape, rank), whole = padded_to_rank(whole_, rank),
                kept = padded_to_rank(kept_, rank);
    return std::ranges::all_of(axis_range(0, rank),
                               [&](int64_t axis) { return given[axis] == whole[axis] || given[axis] == kept[axis]; });
  }

 private:
  Shape whole_, kept_;
};

// Whether the node keeps the rows apart. `inner` are the nodes of the match.
bool respects(const Rows& rows, const Graph& graph, const Node& node, const std::vector<NodeId>& inner) {
  const auto shape_of = [&](ValueId id) -> const Shape& { return graph.values[id].shape.value(); };
  if (only_reshapes(node)) return rows.has_one_for_each(shape_of(node.input(0)));
  const auto is_inner = [&](ValueId id) {
    return id != kAbsent && std::ranges::binary_search(inner, graph.values[id].producer);
  };
  const auto lines_up = [&](ValueId id) { return !is_inner(id) || rows.lines_up(shape_of(id)); };
  if (std::ranges::all_of(node.inputs, lines_up)) return true;
  // Statistics that have lost their axes may still be combined with each other and with scalars.
  const auto is_alike = [&](ValueId id) {
    if (id == kAbsent) return true;
    return is_inner(id) ? rows.has_one_for_each(shape_of(id)) : element_count(shape_of(id)) == 1;
  };
  return rows.has_one_for_each(shape_of(node.output(0))) && std::ranges::all_of(node.inputs, is_alike);
}

}  // namespace

Mean::Mean(const Pattern& source)
    : reduction_(either({op_with_settings("ReduceMean", {source}), op_with_settings("ReduceSum", {source})})),
      whole_(reduction_) {
  for (int step = 0; step < 2; ++step) {
    const Pattern operand = rearranged(whole_);
    whole_ = either({whole_, op("Mul", {operand, factors_.emplace_back(scalar())}),
                     op("Div", {operand, divisors_.emplace_back(scalar())})});
  }
}

double Mean::multiple(const Match& match) const {
  const Node& node = match.node(reduction_);
  const GraphValue& summed = match.graph().values[node.input(0)];
  const int64_t count = element_count(summed.shape.value()) / element_count(match.value(reduction_).shape.value());
  double multiple = node.op_type == "ReduceSum" ? static_cast<double>(count) : 1;
  for (const Pattern& factor : factors_) multiple *= match.has(factor) ? match.number(factor) : 1;
  for (const Pattern& divisor : divisors_) multiple /= match.has(divisor) ? match.number(divisor) : 1;
  const double tolerance = match.value(whole_).type == ElementType::float16 ? 5e-4 : 1e-5;
  return std::abs(multiple - 1) <= tolerance ? 1 : multiple;
}

std::optional<Axes> statistic_axes(const Match& match, const Pattern& x, const std::vector<Pattern>& reductions) {
  const Graph& graph = match.graph();
  const std::vector<NodeId> inner = match.nodes_seen();
  if (!std::ranges::all_of(inner, [&](NodeId id) { return is_on_fixed_floats(graph, graph.nodes[id]); }))
    return std::nullopt;

  const Shape& shape = match.value(x).shape.value();
  std::set<Axes> found;
  for (const Pattern& reduction : reductions) {
    if (!match.has(reduction)) continue;
    Axes axes = axes_from_end(graph, match.node(reduction));
    for (int64_t& axis : axes) axis += std::ssize(shape);
    std::erase_if(axes, [](int64_t axis) { return axis < 0; });
    found.insert(axes);
  }
  if (found.size() != 1 || found.begin()->empty()) return std::nullopt;

  const Rows rows(shape, *found.begin());
  const auto is_sound = [&](NodeId id) { return respects(rows, graph, graph.nodes[id], inner); };
  return std::ranges::all_of(inner, is_sound) ? std::optional(*found.begin()) : std::nullopt;
}

}  // namespace hexglass::pattern
