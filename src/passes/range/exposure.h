// Which tensors need a sentinel.
#pragma once

#include "passes/range/bounds.h"
#include "passes/rule.h"

namespace hexglass {

struct Exposure {
  TensorId tensor;
  Sentinel::Kind kind;
  Origin origin;
};

// The fewest tensors through which every harmful overflow shows, unless it shows in an output, and the operands that
// may leave the domain of their op. Notes in `program` whether anything may overflow at all.
std::vector<Exposure> exposures(Program& program, const std::vector<Bound>& bounds, const PassContext& context);

}  // namespace hexglass
