// A region as the CPU runs it to judge the NPU, and what a right result may differ in.
#pragma once

#include "graph/region.h"

namespace hexglass {

// A node that makes a choice from floats. Where they nearly tie, rounding may choose otherwise.
struct Decision {
  enum class Kind { ranking, comparison, rounding, window };

  Kind kind;
  // The values behind it. Each is an input or an output of the reference.
  std::vector<ValueId> operands;
  // Whether a layer of the network has computed them, and they have its error.
  bool follows_layer = false;
  // For a ranking: its axis, and the value that holds the chosen positions, unless there is one for each row.
  int64_t axis = 0;
  ValueId positions = kAbsent;
  bool takes_smallest = false;
  // For a rounding: how far from a whole number it jumps.
  double jump = 0;
  bool is_quantized = false;
};

struct OutputTraits {
  // The decisions before it, by their positions.
  std::vector<size_t> decisions;
  // A layer has spread a ranking's choice over all of it.
  bool is_spread = false;
  // Activations before it are rounded to a few bits.
  bool is_quantized = false;
  // What one step of it is worth, if it has been quantised or rounded.
  double step = 0, zero_point = 0;
};

struct Reference {
  // Its first outputs are those of the original. A dynamically quantised product is computed without rounding its
  // input, as on the NPU.
  Region region;
  std::vector<OutputTraits> outputs;
  std::vector<Decision> decisions;
};

Reference reference_for(const Region& region);

}  // namespace hexglass
