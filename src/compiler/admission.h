#pragma once

#include <variant>

#include "compiler/plan.h"
#include "graph/unit.h"

namespace hexglass {

// Lowers a unit and has the backend validate its ops. Gives the unit's program, or why it cannot run on the NPU.
std::variant<Program, Refusal> admit(const Graph& graph, const Unit& unit, const GuardIds& disabled_guards,
                                     const qnn::Validator& validator);

}  // namespace hexglass
