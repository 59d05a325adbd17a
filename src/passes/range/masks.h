#pragma once

#include "program/program.h"

namespace hexglass {

// By tensor: whether every reader makes the same of all numbers below FP16's range, as a Softmax does of a mask.
std::vector<bool> tolerates_masks(const Program& program);

}  // namespace hexglass
