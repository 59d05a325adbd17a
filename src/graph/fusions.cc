#include "graph/fusions.h"

#include <algorithm>
#include <numbers>

namespace hexglass {
namespace {

using pattern::any;
using pattern::either;
using pattern::Match;
using pattern::op;
using pattern::Pattern;
using pattern::scalar;

// a * b * c, whichever pair is multiplied first.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return either(
      {op("Mul", {op("Mul", {a, b}), c}), op("Mul", {op("Mul", {a, c}), b}), op("Mul", {op("Mul", {b, c}), a})});
}

// 0.5 * x * (1 + erf(x / sqrt(2)))
Fusion gelu_with_erf() {
  constexpr double kRoot2 = std::numbers::sqrt2;
  const Pattern x = any();
  const Pattern scaled = either({op("Div", {x, scalar(kRoot2)}), op("Mul", {x, scalar(1 / kRoot2)})});
  return {product(x, op("Add", {op("Erf", {scaled}), scalar(1)}), scalar(0.5)),
          [=](const Match& match) { return Node{.op_type = "Gelu", .opset = 20, .inputs = {match.id(x)}}; }};
}

// The first axis of a reduction over all axes from there on that keeps its dimensions.
std::optional<int64_t> first_trailing_axis(const Match& match, const Pattern& reduction) {
  const Node& node = match.node(reduction);
  const auto& values = match.graph().values;
  const auto* keep = node.attribute<int64_t>("keepdims");
  const std::optional<Shape>& shape = values[node.input(0)].shape;
  if (!shape || (keep != nullptr && *keep == 0)) return std::nullopt;

  Axes axes;
  if (const auto* attribute = node.attribute<Axes>("axes")) axes = *attribute;
  if (node.input(1) != kAbsent && values[node.input(1)].constant) axes = values[node.input(1)].constant->integers();
  for (int64_t& axis : axes) axis += axis < 0 ? std::ssize(*shape) : 0;
  std::ranges::sort(axes);
  if (axes.empty() || axes != axis_range(axes.front(), std::ssize(*shape))) return std::nullopt;
  return axes.front();
}

// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon), then optionally * scale, then optionally + bias
Fusion layer_norm() {
  const Pattern x = any(), epsilon = scalar(), scale = any(), bias = any();
  const Pattern mean = op("ReduceMean", {x});
  const Pattern centred = op("Sub", {x, mean});
  const Pattern variance = op("ReduceMean", {either({op("Pow", {centred, scalar(2)}), op("Mul", {centred, centred})})});
  const Pattern normal = op("Div", {centred, op("Sqrt", {op("Add", {variance, epsilon})})});
  const Pattern scaled = op("Mul", {normal, scale});
  return {either({op("Add", {scaled, bias}), scaled, normal}), [=](const Match& match) -> std::optional<Node> {
            const std::optional<int64_t> axis = first_trailing_axis(match, mean);
            if (!axis || axis != first_trailing_axis(match, variance)) return std::nullopt;
            return Node{.op_type = "LayerNormalization",
                        .opset = 17,
                        .inputs = {match.id(x), match.id(scale), match.id(bias)},
                        .attributes = {{"axis", *axis}, {"epsilon", match.number(epsilon)}}};
          }};
}

}  // namespace

std::vector<Fusion> all_fusions() { return {gelu_with_erf(), layer_norm()}; }

}  // namespace hexglass
