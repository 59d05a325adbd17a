#include "graph/integer_proof.h"

#include <algorithm>
#include <cmath>

#include "graph/op_kinds.h"

namespace hexglass {
namespace {

using Interval = IntegerProof::Interval;

double size_in(const Interval& x) { return std::max(-x.low, x.high); }

Interval combined(IntegerProof::Rule rule, const Interval& a, const Interval& b) {
  using enum IntegerProof::Rule;
  const auto around_zero = [](double size) { return Interval{-size, size}; };
  switch (rule) {
    case sum: return {a.low + b.low, a.high + b.high};
    case difference: return {a.low - b.high, a.high - b.low};
    case product: {
      const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return {low, high};
    }
    case least: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case greatest: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case size_of: return around_zero(std::max(size_in(a), size_in(b)));
    case power: return around_zero(std::pow(std::max(size_in(a), 1.0), std::max(b.high, 0.0)));
    case shift: return around_zero(size_in(a) * std::exp2(std::min(b.high, 64.0)));
    default: return {std::min(a.low, b.low), std::max(a.high, b.high)};
  }
}

class ProofWriter {
 public:
  ProofWriter(const Graph& graph, const std::vector<NodeId>& nodes) : graph_(graph), nodes_(nodes) {}

  IntegerProof write() && {
    for (const NodeId id : nodes_) {
      const Node& node = graph_.nodes[id];
      const ValueId result = node.output(0);
      if (result != kAbsent && is_wide_integer(graph_.values[result].type) && can_grow(node))
        proof_.steps[step_of(result)].name = node.name;
    }
    return std::move(proof_);
  }

 private:
  using enum IntegerProof::Rule;

  static bool can_grow(const Node& node) {
    const std::string* direction = node.attribute<std::string>("direction");
    return is_any_of(node, {"Add", "CumSum", "Einsum", "Gemm", "MatMul", "Mul", "Pow", "PRelu", "ReduceL1",
                            "ReduceProd", "ReduceSum", "ReduceSumSquare", "Sub", "Sum"}) ||
           (direction != nullptr && *direction == "LEFT");
  }

  size_t add(IntegerProof::Step step) {
    proof_.steps.push_back(std::move(step));
    return proof_.steps.size() - 1;
  }
  size_t between(double low, double high) { return add({known, {}, {low, high}}); }

  size_t step_of(ValueId id) {
    if (const auto found = steps_.find(id); found != steps_.end()) return found->second;
    const size_t step = new_step(graph_.values[id]);
    return steps_[id] = step;
  }

  size_t new_step(const GraphValue& value) {
    if (value.is_empty()) return between(0, 0);
    if (value.constant) {
      const auto [low, high] = std::ranges::minmax(value.constant->numbers());
      return between(low, high);
    }
    // The watch on floats sees to this.
    if (is_float(value.type)) return between(-kLargestHalf, kLargestHalf);
    if (value.type == ElementType::boolean) return between(0, 1);
    if (is_small_integer(value.type))
      return between(static_cast<double>(range_of(value.type).low), static_cast<double>(range_of(value.type).high));
    if (!std::ranges::binary_search(nodes_, value.producer)) return add({.rule = input, .name = value.name});
    return result_step(graph_.nodes[value.producer], value);
  }

  size_t result_step(const Node& node, const GraphValue& result) {
    const auto of = [&](IntegerProof::Rule rule, std::vector<ValueId> inputs) {
      std::erase(inputs, kAbsent);
      IntegerProof::Step step{rule};
      for (const ValueId id : inputs) step.operands.push_back(step_of(id));
      return add(std::move(step));
    };
    const auto with = [&](IntegerProof::Rule rule, size_t a, size_t b) { return add({rule, {a, b}}); };
    const auto count_of = [](const GraphValue& value) {
      return static_cast<double>(element_count(value.shape.value_or(Shape())));
    };
    const ValueId first = node.input(0);
    const double count = first != kAbsent ? count_of(graph_.values[first]) : 0,
                 terms = count / std::max(count_of(result), 1.0);

    if (is_any_of(node, {"Add", "Sum"})) return of(sum, node.inputs);
    if (node.op_type == "Sub") return of(difference, node.inputs);
    if (node.op_type == "Mul") return of(product, node.inputs);
    if (node.op_type == "Pow") return of(power, node.inputs);
    if (node.op_type == "Min") return of(least, node.inputs);
    if (node.op_type == "Max") return of(greatest, node.inputs);
    if (node.op_type == "Clip")
      return node.input(2) == kAbsent ? of(greatest, {first, node.input(1)})
                                      : with(least, of(greatest, {first, node.input(1)}), step_of(node.input(2)));
    if (node.op_type == "PRelu") return with(any_of, step_of(first), of(product, node.inputs));
    if (node.op_type == "Mod") return of(size_of, {node.input(1), node.input(1)});
    if (node.op_type == "BitShift" && can_grow(node)) return of(shift, node.inputs);
    if (node.op_type == "Where") return of(any_of, {node.input(1), node.input(2)});
    if (node.op_type == "ReduceProd") return with(power, step_of(first), between(terms, terms));
    if (node.op_type == "ReduceSumSquare") return with(product, of(product, {first, first}), between(0, terms));
    if (is_any_of(node, {"ReduceSum", "ReduceL1"}))
      return with(product, of(size_of, {first, first}), between(0, terms));
    if (node.op_type == "CumSum") return with(product, step_of(first), between(0, longest_axis(first)));
    if (is_any_of(node, {"Einsum", "Gemm", "MatMul"}))
      return with(product, of(product, node.inputs), between(0, longest_axis(first)));
    if (is_any_of(node, {"Abs", "Div", "Neg"})) return of(size_of, {first, first});
    if (node.op_type.starts_with("Bitwise"))
      return with(sum, of(size_of, {first, node.inputs.back()}), of(size_of, {first, node.inputs.back()}));
    const bool is_position = is_any_of(node, {"ArgMax", "ArgMin", "Shape", "Size"}) ||
                             (is_any_of(node, {"MaxPool", "TopK"}) && &graph_.values[node.output(0)] != &result);
    if (is_position || first == kAbsent) return between(0, std::max(count, 1.0));
    if (is_any_of(node, {"Concat", "Range"})) return of(any_of, node.inputs);
    if (node.op_type == "OneHot") return of(any_of, {node.input(2)});
    const bool has_updates = node.op_type == "Pad" || node.op_type.starts_with("Scatter");
    return of(any_of, {first, has_updates ? node.input(2) : kAbsent});
  }

  double longest_axis(ValueId id) const {
    const Shape shape = graph_.values[id].shape.value_or(Shape());
    return shape.empty() ? 1 : static_cast<double>(std::ranges::max(shape));
  }

  const Graph& graph_;
  const std::vector<NodeId>& nodes_;
  IntegerProof proof_;
  std::map<ValueId, size_t> steps_;
};

}  // namespace

std::optional<std::string> IntegerProof::doubtful_node(
    const std::function<Interval(const std::string&)>& interval_of) const {
  std::vector<Interval> intervals;
  for (const Step& step : steps) {
    Interval interval = step.rule == Rule::input ? interval_of(step.name) : step.known;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Interval& operand = intervals.at(step.operands[i]);
      interval = i == 0 ? operand : combined(step.rule, interval, operand);
    }
    if (step.rule != Rule::input && !step.name.empty() && !(interval.low >= INT32_MIN && interval.high <= INT32_MAX))
      return step.name;
    // What is left of a larger number is an int32, which wraps on the CPU too.
    const bool wraps = !step.operands.empty() && (interval.low < INT32_MIN || interval.high > INT32_MAX);
    intervals.push_back(wraps ? Interval{INT32_MIN, INT32_MAX} : interval);
  }
  return std::nullopt;
}

IntegerProof integer_proof_for(const Graph& graph, const std::vector<NodeId>& nodes) {
  return ProofWriter(graph, nodes).write();
}

}  // namespace hexglass
