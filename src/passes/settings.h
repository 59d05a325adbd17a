#pragma once

#include <set>
#include <string>

namespace hexglass {

// What a session's chips and options ask of the passes.
struct PassSettings {
  bool uses_bfloat16 = false;
  bool uses_matmul = false;
  // v68 computes float32 as it is, with kernels that are missing or wrong.
  bool uses_float16 = false;
  bool overflows_to_nan = false;
  // The host converts wide integers. It cannot where other programs may run the result, which expect ONNX's types.
  bool narrows_ports = true;
  // Whether programs get sentinels. Where ports cannot be narrowed none can be added either, and a sentinel fails the
  // run.
  bool watches = true;
};

// What a Recipe chooses.
struct SpeedSettings {
  // Names from speed_rewrites().
  std::set<std::string> disabled;
  // For these two, 0 leaves the choice to the rewrite.
  int heads_per_group = 0;
  int rows = 0;
};

}  // namespace hexglass
