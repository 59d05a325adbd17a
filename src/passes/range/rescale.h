#pragma once

#include "passes/range/bounds.h"

namespace hexglass {

// Holds the tensors that may outgrow FP16 at a power of two times less. With `headroom`, all of them get up to that
// many bits more, whatever it may cost in digits. Gives the bounds of the tensors as they are held afterwards.
std::vector<Bound> rescale(Program& program, const Bounds& bounds, int headroom);

}  // namespace hexglass
