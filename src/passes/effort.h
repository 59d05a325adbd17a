#pragma once

#include "program/program.h"

namespace hexglass {

// Whether the compiler's mode 3 is likely to repay its time, which is half as much again.
bool repays_higher_effort(const Program& program);

}  // namespace hexglass
