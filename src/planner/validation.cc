#include "planner/validation.h"

#include <algorithm>

#include "graph/op_kinds.h"
#include "graph/quantization.h"
#include "lower/quantized_form.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

std::string remedy_for_dynamic(const Graph& graph, const GraphValue& value) {
  std::vector<std::string> flags;
  for (const std::string& symbol : value.symbols) {
    // Only those of inputs can be set. Shape inference invents names for the sizes that it cannot work out.
    const auto is_input_with_it = [&](const GraphValue& other) {
      return other.producer == kAbsent && std::ranges::count(other.symbols, symbol) > 0;
    };
    if (symbol.empty() || symbol.starts_with("unk__") || std::ranges::none_of(graph.values, is_input_with_it)) continue;
    const bool needs_quotes = symbol.find_first_of(" *?()/") != std::string::npos;
    flags.push_back(fmt::format("--dim {1}{0}=N{1}", symbol, needs_quotes ? "'" : ""));
  }
  if (flags.empty()) return "Give the model's inputs fixed sizes, unless this size depends on their values.";
  return fmt::format(
      "Fix the size with SessionOptions.add_free_dimension_override_by_name, or on the command line with {}.",
      fmt::join(flags, " "));
}

std::optional<Refusal> check_static(const Graph& graph, const Node& node) {
  for (const auto* values : {&node.inputs, &node.outputs}) {
    const bool is_input = values == &node.inputs;
    for (const ValueId id : *values) {
      if (id == kAbsent) continue;
      const GraphValue& value = graph.values[id];
      if (!is_input && id != node.output(0) && !value.is_used()) continue;
      if (value.type == ElementType::undefined) {
        return Refusal{Cause::unsupported, fmt::format("'{}' is not a tensor of a known type", value.name)};
      }
      if (value.is_static()) continue;
      return Refusal{
          Cause::dynamic_shape,
          fmt::format("its {} is {}, and HTP needs fixed shapes", is_input ? "input" : "output", value.describe()),
          remedy_for_dynamic(graph, value)};
    }
  }
  return std::nullopt;
}

Refusal backend_refusal(const Program& program, const Op& op, const qnn::Chip& chip, std::vector<std::string> lines) {
  std::vector<std::string> operands;
  bool has_float = false;
  for (const TensorId input : op.inputs) {
    operands.push_back(format_as(program.tensors[input]));
    has_float = has_float || is_float(program.tensors[input].type);
  }
  if (has_float && !chip.has_float) {
    Refusal refusal = refusal_of_floats(chip);
    refusal.backend_lines = std::move(lines);
    return refusal;
  }
  return {Cause::backend_refused, fmt::format("HTP refuses {} on {}", op.type_name(), fmt::join(operands, ", ")), "",
          std::move(lines)};
}

// A Quantize or Dequantize alone has a float side, and so no quantised form.
bool works_on_quantized(const Graph& graph, const Unit& unit) {
  if (unit.steps.size() == 1 && (is_quantize(unit.steps[0]) || is_dequantize(unit.steps[0]))) return false;
  const auto is_encoded = [&](ValueId id) { return id != kAbsent && graph.values[id].encoding; };
  return std::ranges::any_of(unit.steps, [&](const Node& step) {
    return std::ranges::any_of(step.inputs, is_encoded) || std::ranges::any_of(step.outputs, is_encoded);
  });
}

// A lowering has met what it neither handles nor refuses. The node may be malformed, since shape inference lets some
// through, but only the CPU's kernel can say so.
Refusal own_failure(const std::exception& error) {
  return {Cause::unsupported, fmt::format("Hexglass failed while lowering it ({})", error.what()),
          "If the CPU provider runs the node, this is a bug in Hexglass. Please report it."};
}

// `make` gives the program, or throws Unsupported.
std::variant<Program, Refusal> validated(const std::function<Program()>& make, const qnn::Validator& validator) {
  try {
    Program program = make();
    for (const Op& op : program.ops) {
      if (op.type == OpType::UpdateCache) continue;
      if (auto lines = validator.objection(program, op)) return backend_refusal(program, op, validator.chip(), *lines);
    }
    return program;
  } catch (const Unsupported& unsupported) {
    return Refusal{Cause::unsupported, unsupported.what()};
  } catch (const std::logic_error& error) {
    return own_failure(error);
  } catch (const std::bad_optional_access& error) {
    return own_failure(error);
  }
}

}  // namespace

Refusal refusal_of_floats(const qnn::Chip& chip) {
  return {.cause = Cause::backend_refused,
          .reason = fmt::format("the NPU of {} has no floating-point support", chip.label()),
          .is_for_floats = true};
}

bool quantizes_activations(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const GraphValue& value) { return value.encoding && !value.constant; });
}

std::string remedy_for_floats(const Graph& graph, const qnn::Chip& chip) {
  if (quantizes_activations(graph))
    return "It was left in floats. Quantise it too, or accept it on the CPU with cpu_nodes.";
  const bool has_integer_weights = std::ranges::any_of(graph.nodes, [](const Node& node) {
    return is_dequantize(node) || is_any_of(node, {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "MatMulNBits"});
  });
  return fmt::format("{} -o OUT.onnx --inputs SAMPLES --soc {}",
                     has_integer_weights ? "Dynamic and weight-only quantisation still compute in floats. Start from "
                                           "the float model: hexglass quantize FLOAT_MODEL"
                                         : "Quantise the model: hexglass quantize MODEL",
                     chip.name.empty() ? fmt::to_string(chip.soc_model) : chip.label());
}

std::variant<Program, Refusal> lower_and_validate(const Graph& graph, const Unit& unit, const GuardIds& disabled_guards,
                                                  const qnn::Validator& validator) {
  for (const Node& step : unit.steps) {
    const std::string name = operator_name(step);
    if (!all_operators().contains(name))
      return Refusal{Cause::no_lowering, fmt::format("Hexglass has no lowering for {}", name)};
    if (std::optional<Refusal> refusal = check_static(graph, step)) return *refusal;
  }
  std::vector<std::string_view> objecting_guards;
  if (works_on_quantized(graph, unit)) {
    const Arithmetic chip{validator.chip().has_float, /*is_before_v73=*/validator.chip().arch < 73};
    auto outcome = validated(
        [&] { return quantized(lower(graph, unit, disabled_guards, /*is_quantized=*/true), chip, objecting_guards); },
        validator);
    // Float arithmetic between Dequantize and Quantize is slower, but right.
    if (std::holds_alternative<Program>(outcome) || !validator.chip().has_float) return outcome;
  }
  const auto in_floats = [&] {
    Program program = lower(graph, unit, disabled_guards);
    std::ranges::copy(objecting_guards, std::back_inserter(program.guards.fired));
    return program;
  };
  return validated(in_floats, validator);
}

}  // namespace hexglass
