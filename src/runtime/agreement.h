// The one rule by which a result is judged against the CPU's, in the plugin and in the commands.
#pragma once

#include <optional>
#include <string>

#include "base/shape.h"

namespace hexglass {

// In dB. Where activations are quantised, two right runs can round a value to different steps.
constexpr double default_min_sqnr(bool quantizes_activations) { return quantizes_activations ? 10 : 25; }

// Dense elements that someone else owns.
struct TypedBuffer {
  TensorType tensor;
  const void* data = nullptr;
};

struct Agreement {
  // Why the value does not agree, if it does not: "3 of 8 values differ".
  std::optional<std::string> fault;
  bool is_exact = false;
  // Only for floats with something to compare. There is no cosine if either side is all zeros.
  std::optional<double> sqnr_db, cosine, max_abs_error;
  // Values that are NaN or infinite on the CPU already.
  int64_t not_compared = 0;

  bool agrees() const { return !fault; }
};

// Floats agree with an SQNR of at least `min_sqnr` dB and no new NaN or infinity; all else must be equal.
// Fails for a type whose elements cannot be read.
Agreement compare_with_cpu(const TypedBuffer& actual, const TypedBuffer& expected, double min_sqnr);

}  // namespace hexglass
