// Angles that are positions times constant frequencies.
#pragma once

#include "program/builder.h"

namespace hexglass {

struct AngleProduct {
  Value positions;
  Value frequencies;
};

// `x` as a run-time value times a constant, if it is one. A matrix product of depth 1 counts.
std::optional<AngleProduct> as_product(Value x);

// Goes back to where the positions still have all their digits: through other constant factors, and to their integers.
AngleProduct at_source(AngleProduct product);

}  // namespace hexglass
