#pragma once

#include <variant>

#include "graph/unit.h"
#include "planner/plan.h"

namespace hexglass {

// Lowers a unit and has the backend validate its ops. Gives the unit's program, or why it cannot run on the NPU.
std::variant<Program, Refusal> lower_and_validate(const Graph& graph, const Unit& unit, const GuardIds& disabled_guards,
                                                  const qnn::Validator& validator);

// For a chip without floats. The remedy depends on how far the model is quantised already.
Refusal refusal_of_floats(const qnn::Chip& chip);
std::string remedy_for_floats(const Graph& graph, const qnn::Chip& chip);
bool quantizes_activations(const Graph& graph);

}  // namespace hexglass
