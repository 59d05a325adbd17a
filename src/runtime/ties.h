#pragma once

#include "graph/reference.h"

namespace hexglass {

// The share of a decision's choices that a right run may make otherwise, since their values tie within rounding.
// `value_of` gives the CPU's values.
double tied_share(const Decision& decision, const std::function<Constant(ValueId)>& value_of);

}  // namespace hexglass
