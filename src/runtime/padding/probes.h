// Made-up inputs of other sizes than a run has brought, with values like its own.
#pragma once

#include "runtime/padding/way.h"
#include "runtime/sample.h"

namespace hexglass {

InputShapes shapes_of(const Sample::Inputs& inputs);

// Whether every input is all one value, and so tells nothing of the values that the model takes.
bool is_warm_up(const Sample::Inputs& inputs);

// `real` suits the way, and `sizes` has one for each of its groups. Floats that are drawn anew are multiplied by
// `loudness`. The same arguments give the same inputs.
Sample::Inputs probe_for(const Sample::Inputs& real, const Way& way, const Shape& sizes, double loudness = 1);

}  // namespace hexglass
