// Norms and reductions as exporters spell them. Node by node, their squares, powers and sums would overflow FP16.
#include <algorithm>

#include "graph/fusions.h"
#include "graph/unit.h"

namespace hexglass {
namespace {

using pattern::any;
using pattern::either;
using pattern::Match;
using pattern::op;
using pattern::Pattern;
using pattern::scalar;

// Float16 models compute their norms in float32, which is all one to HTP.
Pattern maybe_cast(const Pattern& x) { return either({x, op("Cast", {x})}); }

Pattern squared(const Pattern& x) { return either({op("Pow", {x, scalar(2)}), op("Mul", {x, x})}); }

// x / sqrt(square + epsilon), with or without the epsilon
Pattern over_root(const Pattern& x, const Pattern& square, const Pattern& epsilon) {
  const Pattern sum = either({op("Add", {square, epsilon}), square});
  const Pattern root = either({op("Sqrt", {sum}), op("Pow", {sum, scalar(0.5)})});
  const Pattern inverse =
      either({op("Reciprocal", {root}), op("Div", {scalar(1), root}), op("Pow", {sum, scalar(-0.5)})});
  return either({op("Div", {x, root}), op("Mul", {x, inverse})});
}

// Sorted; nothing if they are not known, or none.
std::optional<Axes> reduced_axes(const Match& match, const Pattern& reduction) {
  const Node& node = match.node(reduction);
  const auto& values = match.graph().values;
  const std::optional<Shape>& shape = values[node.input(0)].shape;
  if (!shape) return std::nullopt;
  const int64_t rank = std::ssize(*shape);
  Axes axes;
  if (const auto* attribute = node.attribute<Axes>("axes")) axes = *attribute;
  if (node.input(1) != kAbsent) {
    const std::optional<Constant>& given = values[node.input(1)].constant;
    if (!given) return std::nullopt;
    axes = given->integers();
  }
  const auto* noop = node.attribute<int64_t>("noop_with_empty_axes");
  if (axes.empty() && (noop == nullptr || *noop == 0)) axes = axis_range(0, rank);
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  const bool is_valid =
      !axes.empty() && axes.front() >= 0 && axes.back() < rank && std::ranges::adjacent_find(axes) == axes.end();
  return is_valid ? std::optional(axes) : std::nullopt;
}

bool keeps_axes(const Match& match, const Pattern& reduction) {
  const auto* keep = match.node(reduction).attribute<int64_t>("keepdims");
  return keep == nullptr || *keep != 0;
}

bool is_all_float(const Match& match) {
  const Graph& graph = match.graph();
  return std::ranges::all_of(match.nodes(), [&](NodeId id) {
    const Node& node = graph.nodes[id];
    return is_float(graph.values[node.input(0)].type) && is_float(graph.values[node.output(0)].type);
  });
}

double number_or_zero(const Match& match, const Pattern& number) {
  return match.id(number) == kAbsent ? 0 : match.number(number);
}

// A node over the axes of `reduction`, of floats only.
std::optional<Node> over_axes(const Match& match, const Pattern& reduction, Node node) {
  const std::optional<Axes> axes = reduced_axes(match, reduction);
  if (!axes || !is_all_float(match)) return std::nullopt;
  node.attributes.emplace("axes", *axes);
  return node;
}

// `normal`, then optionally * scale, then optionally + bias. All `reductions` that take part are over the same axes.
Fusion norm(const std::string& op_type, const Pattern& x, const Pattern& normal, const Pattern& epsilon,
            const std::vector<Pattern>& reductions) {
  const Pattern scale = any(), bias = any(), scaled = op("Mul", {maybe_cast(normal), scale});
  return {either({op("Add", {scaled, bias}), scaled, normal}), [=](const Match& match) -> std::optional<Node> {
            const auto differs = [&](const Pattern& reduction) {
              return match.id(reduction) != kAbsent &&
                     (!keeps_axes(match, reduction) ||
                      reduced_axes(match, reduction) != reduced_axes(match, reductions[0]));
            };
            if (std::ranges::any_of(reductions, differs) || number_or_zero(match, epsilon) < 0) return std::nullopt;
            return over_axes(match, reductions[0],
                             {.op_type = op_type,
                              .domain = kInternalDomain,
                              .inputs = {match.id(x), match.id(scale), match.id(bias)},
                              .attributes = {{"epsilon", number_or_zero(match, epsilon)}}});
          }};
}

// (x - mean(x)) / sqrt(variance + epsilon), with the variance as mean((x - mean(x))^2) or as mean(x^2) - mean(x)^2
Fusion layer_norm() {
  const Pattern x = any(), epsilon = scalar(), mean = op("ReduceMean", {x});
  const Pattern of_centred = op("ReduceMean", {squared(maybe_cast(op("Sub", {x, mean})))}),
                of_squares = op("ReduceMean", {squared(x)});
  const Pattern difference = op("Sub", {of_squares, squared(mean)});
  const Pattern variance =
      either({of_centred, difference, op("Max", {difference, scalar(0)}), op("Max", {scalar(0), difference})});
  const Pattern normal = over_root(maybe_cast(op("Sub", {x, mean})), variance, epsilon);
  return norm("LayerNormalization", x, normal, epsilon, {mean, of_centred, of_squares});
}

// x / sqrt(mean(x^2) + epsilon)
Fusion rms_norm() {
  const Pattern x = any(), epsilon = scalar(), mean = op("ReduceMean", {squared(maybe_cast(x))});
  return norm("RMSNormalization", x, over_root(maybe_cast(x), mean, epsilon), epsilon, {mean});
}

// x / max(|x|, epsilon), or x / (|x| + epsilon) for an epsilon that is too small for the difference to show
Fusion l2_normalization() {
  constexpr double kNegligible = 1e-6;
  const Pattern x = any(), epsilon = scalar(), length = op("ReduceL2", {x});
  const Pattern sum = op("Add", {length, epsilon}), clipped = op("Clip", {length, epsilon});
  const Pattern bounded = either({sum, clipped, op("Max", {length, epsilon}), length});
  return {op("Div", {x, either({op("Expand", {bounded}), bounded})}), [=](const Match& match) -> std::optional<Node> {
            const double least = number_or_zero(match, epsilon);
            if (!keeps_axes(match, length) || least < 0 || (match.id(sum) != kAbsent && least > kNegligible) ||
                (match.id(clipped) != kAbsent && match.node(clipped).input(2) != kAbsent))
              return std::nullopt;
            return over_axes(match, length,
                             {.op_type = "L2Normalization",
                              .domain = kInternalDomain,
                              .inputs = {match.id(x)},
                              .attributes = {{"epsilon", least}}});
          }};
}

// sqrt(mean(x^2) + epsilon), for a norm that is spelled in another way or whose parts are needed elsewhere
Fusion root_mean_square() {
  const Pattern x = any(), epsilon = scalar(), mean = op("ReduceMean", {squared(x)});
  return {op("Sqrt", {either({op("Add", {mean, epsilon}), mean})}), [=](const Match& match) -> std::optional<Node> {
            if (number_or_zero(match, epsilon) < 0) return std::nullopt;
            return over_axes(match, mean,
                             {.op_type = "RootMeanSquare",
                              .domain = kInternalDomain,
                              .inputs = {match.id(x)},
                              .attributes = {{"epsilon", number_or_zero(match, epsilon)}}});
          }};
}

// `whole` is one reduction of `x`.
Fusion reduction_as(const std::string& op_type, const std::string& domain, const Pattern& x, const Pattern& reduction,
                    const Pattern& whole) {
  return {whole, [=](const Match& match) {
            return over_axes(match, reduction, {.op_type = op_type, .domain = domain, .inputs = {match.id(x)}});
          }};
}

// sum(x) / count
Fusion mean_as_quotient() {
  const Pattern x = any(), count = scalar(), sum = op("ReduceSum", {x});
  return {op("Div", {sum, count}), [=](const Match& match) -> std::optional<Node> {
            const std::optional<Axes> axes = reduced_axes(match, sum);
            if (!axes || static_cast<double>(element_count(permuted(match.value(x).shape.value(), *axes))) !=
                             match.number(count))
              return std::nullopt;
            return over_axes(match, sum, {.op_type = "ReduceMean", .inputs = {match.id(x)}});
          }};
}

}  // namespace

std::vector<Fusion> norm_fusions() {
  const Pattern x = any(), mean_square = op("ReduceMean", {squared(x)}), sum = op("ReduceSum", {x});
  const Pattern of_squares = op("ReduceSum", {squared(x)}), of_powers = op("ReduceSum", {op("Exp", {x})});
  return {layer_norm(),
          rms_norm(),
          l2_normalization(),
          root_mean_square(),
          mean_as_quotient(),
          reduction_as("MeanSquare", kInternalDomain, x, mean_square, mean_square),
          reduction_as("ReduceL2", "", x, of_squares, op("Sqrt", {of_squares})),
          reduction_as("ReduceLogSumExp", "", x, of_powers, op("Log", {of_powers})),
          reduction_as("ReduceLogSum", "", x, sum, op("Log", {sum}))};
}

}  // namespace hexglass
