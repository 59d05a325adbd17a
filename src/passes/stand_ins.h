// What the ops that the compiler's estimate counts as free might cost.
#pragma once

#include "passes/rule.h"

namespace hexglass {

// Puts ops that have a price, and do about as much work, in the place of those that have none. The program then gives
// other values, and is only for the estimate.
void use_stand_ins(Program& program, PassContext& context);

}  // namespace hexglass
