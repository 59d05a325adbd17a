// A plan in a few sentences.
#pragma once

#include "planner/plan.h"

namespace hexglass {

// The one warning about failed compiles and about nodes that stay on the CPU unasked; empty if there are none.
std::string fallback_warning(const Plan& plan);

// Throws if a failed compile sent nodes to the CPU, or with `for_any_reason` if anything did.
void forbid_fallback(const Plan& plan, bool for_any_reason);

}  // namespace hexglass
