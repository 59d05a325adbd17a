#pragma once

#include <variant>

#include "graph/unit.h"
#include "planner/plan.h"

namespace hexglass {

// Lowers a unit and has the backend validate its ops. Gives the unit's program, or why it cannot run on the NPU.
std::variant<Program, Refusal> lower_and_validate(const Graph& graph, const Unit& unit, const GuardIds& disabled_guards,
                                                  const qnn::Validator& validator);

}  // namespace hexglass
