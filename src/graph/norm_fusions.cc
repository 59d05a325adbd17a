// Norms and reductions as exporters spell them. Node by node, their squares, powers and sums would overflow FP16.
#include <algorithm>
#include <cmath>

#include "graph/fusions.h"
#include "graph/statistics.h"
#include "graph/unit.h"

namespace hexglass {
namespace {

using pattern::any;
using pattern::either;
using pattern::Match;
using pattern::Mean;
using pattern::op;
using pattern::op_with_settings;
using pattern::Pattern;
using pattern::rearranged;
using pattern::scalar;

// Float16 models compute their norms in float32, which is all one to HTP.
Pattern maybe_cast(const Pattern& x) { return either({x, op_with_settings("Cast", {x})}); }

Pattern squared(const Pattern& x) { return either({op("Pow", {x, scalar(2)}), op("Mul", {x, x})}); }

Pattern square_root(const Pattern& x) { return either({op("Sqrt", {x}), op("Pow", {x, scalar(0.5)})}); }

Pattern maybe_plus(const Pattern& statistic, const Pattern& epsilon) {
  const Pattern operand = rearranged(statistic);
  return either({rearranged(op("Add", {operand, epsilon})), operand});
}

Pattern inverse_root(const Pattern& x) {
  const Pattern root = rearranged(square_root(x));
  return rearranged(either({op("Reciprocal", {root}), op("Div", {scalar(1), root}), op("Pow", {x, scalar(-0.5)})}));
}

// x / sqrt(square)
Pattern over_root(const Pattern& x, const Pattern& square) {
  return either({op("Div", {x, rearranged(square_root(square))}), op("Mul", {x, inverse_root(square)})});
}

// mean(x^2) - mean(x)^2, which rounding can take below zero
Pattern variance_of(const Pattern& mean_square, const Pattern& mean) {
  const Pattern difference = op("Sub", {rearranged(mean_square), rearranged(squared(rearranged(mean)))});
  const Pattern operand = rearranged(difference);
  return either({difference, op("Max", {operand, scalar(0)}), op("Relu", {operand}), op("Clip", {operand, scalar(0)})});
}

double number_or_zero(const Match& match, const Pattern& number) {
  return match.has(number) ? match.number(number) : 0;
}

Node internal_node(const std::string& op_type, std::vector<ValueId> inputs,
                   std::map<std::string, Attribute> attributes = {}) {
  return {
      .op_type = op_type, .domain = kInternalDomain, .inputs = std::move(inputs), .attributes = std::move(attributes)};
}

std::optional<Node> over_axes(const std::optional<Axes>& axes, Node node) {
  if (!axes) return std::nullopt;
  node.attributes.emplace("axes", *axes);
  return node;
}

// The axes of those `means` that took part in the match, if each is a true mean.
std::optional<Axes> axes_of_means(const Match& match, const Pattern& x, const std::vector<Mean>& means) {
  std::vector<Pattern> reductions;
  for (const Mean& mean : means) reductions.push_back(mean.reduction());
  const std::optional<Axes> axes = statistic_axes(match, x, reductions);
  const auto is_true = [&](const Mean& mean) { return !match.has(mean.whole()) || mean.multiple(match) == 1; };
  return axes && std::ranges::all_of(means, is_true) ? axes : std::nullopt;
}

// numerator / sqrt(square + epsilon), then optionally * scale, then optionally + bias. Flax scales the inverse root.
Fusion norm(const std::string& op_type, const Pattern& x, const Pattern& numerator, const Pattern& square,
            const std::vector<Mean>& means) {
  const Pattern epsilon = scalar(), scale = any(), bias = any();
  const Pattern sum = maybe_plus(square, epsilon), normal = over_root(numerator, sum);
  const Pattern scaled =
      either({op("Mul", {maybe_cast(normal), scale}), op("Mul", {numerator, op("Mul", {inverse_root(sum), scale})})});
  return {either({op("Add", {scaled, bias}), scaled, normal}), [=](const Match& match) -> std::optional<Node> {
            if (!(number_or_zero(match, epsilon) >= 0)) return std::nullopt;
            return over_axes(axes_of_means(match, x, means),
                             internal_node(op_type, {match.id(x), match.id(scale), match.id(bias)},
                                           {{"epsilon", number_or_zero(match, epsilon)}}));
          }};
}

// (x - mean(x)) / sqrt(variance + epsilon), with the variance as mean((x - mean(x))^2) or as mean(x^2) - mean(x)^2
Fusion layer_norm() {
  const Pattern x = any();
  const Mean mean(x);
  const auto centred = [&] { return maybe_cast(op("Sub", {x, rearranged(mean.whole())})); };
  const Mean of_centred(squared(centred())), of_squares(squared(x));
  const Pattern variance = either({of_centred.whole(), variance_of(of_squares.whole(), mean.whole())});
  return norm("LayerNormalization", x, centred(), variance, {mean, of_centred, of_squares});
}

// x / sqrt(mean(x^2) + epsilon)
Fusion rms_norm() {
  const Pattern x = any();
  const Mean mean(squared(maybe_cast(x)));
  return norm("RMSNormalization", x, maybe_cast(x), mean.whole(), {mean});
}

// x / max(|x|, epsilon), or x / (|x| + epsilon) for an epsilon that is too small for the difference to show
Fusion l2_normalization() {
  constexpr double kNegligible = 1e-6;
  const Pattern x = any(), epsilon = scalar(), length = op_with_settings("ReduceL2", {x}), operand = rearranged(length);
  const Pattern sum = op("Add", {operand, epsilon});
  const Pattern bounded = either({sum, op("Clip", {operand, epsilon}), op("Max", {operand, epsilon}), length});
  return {op("Div", {x, rearranged(bounded)}), [=](const Match& match) -> std::optional<Node> {
            const double least = number_or_zero(match, epsilon);
            if (!(least >= 0) || (match.has(sum) && least > kNegligible)) return std::nullopt;
            return over_axes(statistic_axes(match, x, {length}),
                             internal_node("L2Normalization", {match.id(x)}, {{"epsilon", least}}));
          }};
}

// x / sqrt(max(sum(x^2), epsilon)), as TensorFlow has it
Fusion l2_normalization_by_squares() {
  const Pattern x = any(), epsilon = scalar();
  const Pattern sum = either({op_with_settings("ReduceSum", {squared(x)}), op_with_settings("ReduceSumSquare", {x})});
  const Pattern operand = rearranged(sum);
  const Pattern bounded = either({op("Max", {operand, epsilon}), op("Clip", {operand, epsilon}), sum});
  return {over_root(x, rearranged(bounded)), [=](const Match& match) -> std::optional<Node> {
            const double least = number_or_zero(match, epsilon);
            if (!(least >= 0)) return std::nullopt;
            return over_axes(statistic_axes(match, x, {sum}),
                             internal_node("L2Normalization", {match.id(x)}, {{"epsilon", std::sqrt(least)}}));
          }};
}

// What follows serves norms that are spelled in another way, or whose parts are needed elsewhere.

// The node that stands for `whole`, which must hold one number for each result of `reduction`.
std::optional<Node> as_statistic(const Match& match, const Pattern& whole, const Pattern& reduction,
                                 const std::optional<Axes>& axes, Node node) {
  if (!axes || element_count(match.value(whole).shape.value()) != element_count(match.value(reduction).shape.value()))
    return std::nullopt;
  return over_axes(axes, std::move(node));
}

// The same for a multiple of a mean. A larger one is a sum, and gains nothing.
std::optional<Node> as_multiple(const Match& match, const Pattern& x, const Pattern& whole, const Mean& mean,
                                Node node) {
  constexpr double kLargestMultiple = 2;
  const std::optional<Axes> axes = statistic_axes(match, x, {mean.reduction()});
  const double multiple = axes ? mean.multiple(match) : 0;
  if (!(multiple > 0 && multiple <= kLargestMultiple)) return std::nullopt;
  node.attributes.emplace("multiple", multiple);
  return as_statistic(match, whole, mean.reduction(), axes, std::move(node));
}

// A square, alone or as sqrt(square + epsilon) or (square + epsilon)^-0.5.
struct PowerOfSquare {
  Pattern epsilon = scalar(), inverse, root, whole;

  explicit PowerOfSquare(const Pattern& square) {
    const Pattern sum = maybe_plus(square, epsilon);
    inverse = op("Pow", {sum, scalar(-0.5)});
    root = square_root(sum);
    whole = either({root, inverse, square});
  }
  bool is_real(const Match& match) const { return number_or_zero(match, epsilon) >= 0; }
  Node node(const Match& match, const std::string& op_type, const Pattern& x) const {
    const double power = match.has(root) ? 0.5 : match.has(inverse) ? -0.5 : 1;
    return internal_node(op_type, {match.id(x)}, {{"epsilon", number_or_zero(match, epsilon)}, {"power", power}});
  }
};

Fusion mean_square() {
  const Pattern x = any();
  const Mean mean(squared(x));
  const PowerOfSquare power(mean.whole());
  return {power.whole, [=](const Match& match) {
            return power.is_real(match) ? as_multiple(match, x, power.whole, mean, power.node(match, "MeanSquare", x))
                                        : std::nullopt;
          }};
}

// mean(x^2) - mean(x)^2 cancels in FP16, so it is computed from the centred values instead.
Fusion variance() {
  const Pattern x = any();
  const Mean mean(x), of_squares(squared(x));
  const PowerOfSquare power(variance_of(of_squares.whole(), pattern::shared(rearranged(mean.whole()))));
  return {power.whole, [=](const Match& match) {
            return power.is_real(match)
                       ? as_statistic(match, power.whole, mean.reduction(), axes_of_means(match, x, {mean, of_squares}),
                                      power.node(match, "Variance", x))
                       : std::nullopt;
          }};
}

// sum(x) / count, or sum(x) * (1 / count)
Fusion mean_from_sum() {
  const Pattern x = any();
  const Mean mean(x);
  return {mean.whole(), [=](const Match& match) -> std::optional<Node> {
            if (match.node(mean.reduction()).op_type != "ReduceSum" || match.nodes().size() == 1) return std::nullopt;
            return as_multiple(match, x, mean.whole(), mean, internal_node("Mean", {match.id(x)}));
          }};
}

// `whole` is one ONNX reduction of `x`.
Fusion reduction_as(const std::string& op_type, const Pattern& x, const Pattern& reduction, const Pattern& whole) {
  return {whole, [=](const Match& match) {
            return as_statistic(match, whole, reduction, statistic_axes(match, x, {reduction}),
                                {.op_type = op_type, .inputs = {match.id(x)}});
          }};
}

}  // namespace

std::vector<Fusion> norm_fusions() {
  const auto sum_of = [](const Pattern& terms) { return op_with_settings("ReduceSum", {terms}); };
  const Pattern x = any(), sum = sum_of(x), of_powers = sum_of(op("Exp", {x}));
  const Pattern of_squares = either({sum_of(squared(x)), op_with_settings("ReduceSumSquare", {x})});
  return {layer_norm(),
          rms_norm(),
          l2_normalization(),
          l2_normalization_by_squares(),
          reduction_as("ReduceL2", x, of_squares, square_root(rearranged(of_squares))),
          variance(),
          mean_square(),
          mean_from_sum(),
          reduction_as("ReduceLogSumExp", x, of_powers, op("Log", {rearranged(of_powers)})),
          reduction_as("ReduceLogSum", x, sum, op("Log", {rearranged(sum)}))};
}

}  // namespace hexglass
