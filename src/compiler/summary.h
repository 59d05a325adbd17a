// A plan in a few sentences.
#pragma once

#include "compiler/plan.h"

namespace hexglass {

// The one warning about failed compiles and about nodes that stay on the CPU unasked; empty if there are none.
std::string fallback_warning(const Plan& plan);

// The compiles that sent nodes to the CPU; empty if there are none.
std::string compile_errors(const Plan& plan);

// The other nodes that are not on the NPU, grouped by reason; empty if there are none.
std::string refusal_errors(const Plan& plan);

}  // namespace hexglass
