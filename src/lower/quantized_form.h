#pragma once

#include "program/builder.h"

namespace hexglass {

// What the choice of a quantised form depends on in a chip.
struct Arithmetic {
  bool has_float;
  // Such a chip has no 16-bit weights, and scales the sums of its products in FP16.
  bool is_before_v73;
};

// Turns a unit's float ops between Dequantize and Quantize into quantised ops. Throws Unsupported where that needs a
// scale that the model does not give, or an op that HTP gets wrong; the float program is right all the same, and
// `objecting_guards` then gets those that fired for that op.
Program quantized(const Program& source, Arithmetic chip, std::vector<std::string_view>& objecting_guards);

}  // namespace hexglass
