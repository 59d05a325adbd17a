#include "graph/fusions.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/unit.h"

namespace hexglass {
namespace {

using pattern::any;
using pattern::either;
using pattern::Match;
using pattern::op;
using pattern::op_with_settings;
using pattern::Pattern;
using pattern::scalar;

// a * b * c, whichever pair is multiplied first.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return either(
      {op("Mul", {op("Mul", {a, b}), c}), op("Mul", {op("Mul", {a, c}), b}), op("Mul", {op("Mul", {b, c}), a})});
}

// 0.5 * x * (1 + curve)
Fusion gelu_of(const Pattern& x, const Pattern& curve) {
  return {product(x, op("Add", {curve, scalar(1)}), scalar(0.5)),
          [=](const Match& match) { return Node{.op_type = "Gelu", .opset = 20, .inputs = {match.id(x)}}; }};
}

// 0.5 * x * (1 + erf(x / sqrt(2)))
Fusion gelu_with_erf() {
  constexpr double kRoot2 = std::numbers::sqrt2;
  const Pattern x = any();
  const Pattern scaled = either({op("Div", {x, scalar(kRoot2)}), op("Mul", {x, scalar(1 / kRoot2)})});
  return gelu_of(x, op("Erf", {scaled}));
}

// 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))), whose cube overflows FP16 from 40 on
Fusion gelu_with_tanh() {
  constexpr double kCubic = 0.044715, kSlope = 0.7978845608;
  const Pattern x = any();
  const Pattern cubic =
      either({op("Mul", {either({op("Pow", {x, scalar(3)}), op("Mul", {op("Mul", {x, x}), x})}), scalar(kCubic)}),
              product(op("Mul", {x, scalar(kCubic)}), x, x)});
  const Pattern inner = either({op("Mul", {op("Add", {x, cubic}), scalar(kSlope)}),
                                product(x, scalar(kSlope), op("Add", {product(x, x, scalar(kCubic)), scalar(1)}))});
  return gelu_of(x, op("Tanh", {inner}));
}

double real_attribute(const Node& node, const std::string& name, double fallback) {
  const auto* value = node.attribute<double>(name);
  return value != nullptr ? *value : fallback;
}

// x * tanh(softplus(x))
Fusion mish() {
  const Pattern x = any();
  return {op("Mul", {x, op("Tanh", {op("Softplus", {x})})}),
          [=](const Match& match) { return Node{.op_type = "Mish", .opset = 18, .inputs = {match.id(x)}}; }};
}

// x * HardSigmoid(x), or x * clip(x + 3, 0, 6) / 6
Fusion hard_swish() {
  const Pattern x = any(), gate = op("HardSigmoid", {x}, {"alpha", "beta"});
  const Pattern clipped = op("Clip", {op("Add", {x, scalar(3)}), scalar(0), scalar(6)});
  return {either({op("Mul", {x, either({gate, op("Div", {clipped, scalar(6)})})}),
                  op("Div", {op("Mul", {x, clipped}), scalar(6)}), product(x, clipped, scalar(1.0 / 6))}),
          [=](const Match& match) -> std::optional<Node> {
            const auto is_standard = [](const Node& node) {
              return std::abs(real_attribute(node, "alpha", 0.2) - 1.0 / 6) < 1e-4 &&
                     real_attribute(node, "beta", 0.5) == 0.5;
            };
            if (!is_float(match.value(x).type) || (match.has(gate) && !is_standard(match.node(gate))))
              return std::nullopt;
            return Node{.op_type = "HardSwish", .opset = 14, .inputs = {match.id(x)}};
          }};
}

// softmax(x * factor), or softmax(x / divisor)
Fusion scaled_softmax() {
  const Pattern x = any(), factor = scalar(), divisor = scalar();
  const Pattern softmax = op("Softmax", {either({op("Mul", {x, factor}), op("Div", {x, divisor})})}, {"axis"});
  return {softmax, [=](const Match& match) -> std::optional<Node> {
            const double beta = match.has(factor) ? match.number(factor) : 1 / match.number(divisor);
            // The Softmax's axis counts any that the constant puts in front.
            const auto rank = [](const GraphValue& value) { return value.shape ? std::ssize(*value.shape) : -1; };
            if (!(beta > 1e-3 && beta < 1e3) || rank(match.value(x)) != rank(match.value(softmax))) return std::nullopt;
            Node node = match.node(softmax);
            node.inputs = {match.id(x)};
            node.attributes.emplace("beta", beta);
            return node;
          }};
}

// Whether a constant within `depth` nodes before the value holds minus infinity.
bool follows_minus_infinity(const Graph& graph, ValueId id, int depth) {
  if (id == kAbsent || !is_float(graph.values[id].type)) return false;
  const GraphValue& value = graph.values[id];
  if (value.constant) return std::ranges::count(value.constant->numbers(), -INFINITY) > 0;
  if (depth == 0 || value.producer == kAbsent || graph.nodes[value.producer].op_type == "MatMul") return false;
  return std::ranges::any_of(graph.nodes[value.producer].inputs,
                             [&](ValueId input) { return follows_minus_infinity(graph, input, depth - 1); });
}

// where(isnan(softmax(x)), 0, softmax(x)), with which PyTorch's attention gives zeros for a row of minus infinity.
// HTP cannot tell that from float-min, for which the row is not zeros, so the model's constants must say which it is.
Fusion guarded_softmax() {
  const Pattern x = any(), softmax = op("Softmax", {x}, {"axis"});
  return {op("Where", {op("IsNaN", {softmax}), scalar(0), softmax}), [=](const Match& match) {
            Node node = match.node(softmax);
            node.attributes.emplace("zeroes_masked_rows",
                                    int64_t{follows_minus_infinity(match.graph(), match.id(x), 4)});
            return node;
          }};
}

// Cast(product of 8-bit integers) * constant
Fusion scaled_integer_product(const std::string& op_type) {
  const Pattern sums = op_with_settings(op_type, {}), scale = any();
  const Pattern scaled = op("Mul", {op_with_settings("Cast", {sums}), scale});
  return {scaled, [=](const Match& match) -> std::optional<Node> {
            const GraphValue& scales = match.value(scale);
            const std::optional<Shape>& shape = match.value(sums).shape;
            if (!scales.constant || !is_float(scales.type) || !shape) return std::nullopt;
            // A convolution takes its window from the shape of its result, so the scales must not add to that.
            if (op_type == "ConvInteger" && shape != match.value(scaled).shape) return std::nullopt;
            Node fused = match.node(sums);
            fused.op_type = "Scaled" + op_type;
            fused.domain = kInternalDomain;
            fused.inputs.resize(4, kAbsent);
            fused.inputs.push_back(match.id(scale));
            return fused;
          }};
}

}  // namespace

std::vector<Fusion> all_fusions() {
  std::vector<Fusion> fusions = norm_fusions();
  fusions.insert(fusions.end(),
                 {gelu_with_erf(), gelu_with_tanh(), hard_swish(), mish(), scaled_softmax(), guarded_softmax(),
                  scaled_integer_product("ConvInteger"), scaled_integer_product("MatMulInteger")});
  return fusions;
}

}  // namespace hexglass
