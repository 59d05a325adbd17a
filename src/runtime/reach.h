// How far a tensor's numbers lie from zero. Every run asks this, so each loop is one that the compiler vectorises.
#pragma once

#include <span>

#include "base/shape.h"

namespace hexglass {

struct Reach {
  // Both are sizes, and NaN where such a number has that sign.
  double above = 0, below = 0;
};

// Of float32, float16 or int32; zeros for any other type.
Reach reach_of(ElementType type, const void* data, size_t count);

// HTP widens FP16 to float32 with the last bit set, so 1 comes back as 1.00000012 and upsets a Floor or Less that
// follows on the CPU. No FP16 value has a bit down there, so this clears it.
Reach mend_widened_halves(std::span<float> numbers);

}  // namespace hexglass
