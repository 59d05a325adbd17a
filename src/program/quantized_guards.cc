#include "program/guards.h"

namespace hexglass {

std::vector<Guard> quantized_guards() {
  return {
      {"small_quantize_rounding", "v73", "2.51",
       "Quantize of [16, 7] to 8 bits rounds down the elements that do not fill a vector: 124.75 gives 124",
       "Quantises to 16 bits, and converts"},
      {"extreme_after_transpose", "v73", "2.51",
       "ReduceMax of transposed uint8[3, 32, 5] over two axes takes the axes from before the Transpose", "A shield"},
  };
}

}  // namespace hexglass
