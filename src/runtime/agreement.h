// The one rule by which a result is judged against the CPU's, in the plugin and in the commands.
#pragma once

#include <optional>
#include <string>

#include "base/shape.h"

namespace hexglass {

// In dB. Where activations are quantised, two right runs can round a value to different steps.
constexpr double default_min_sqnr(bool quantizes_activations) { return quantizes_activations ? 10 : 25; }

// What a right result may differ in.
struct Tolerance {
  // In dB, of the whole. Its worst row or channel may be some way below that.
  double min_sqnr = default_min_sqnr(false);
  // Of a value that has been quantised or rounded: each element may be a step off, and integers count as numbers.
  double step = 0, zero_point = 0;
  // The share of the elements that near ties before them may have changed.
  double free_share = 0;
  // Any number beyond FP16's range stands for minus infinity.
  bool is_mask = false;
  // Otherwise, values that are NaN or infinite on the CPU are not compared.
  bool needs_non_finite = false;
};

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
  // Nothing for a result too small to have rows.
  std::optional<double> worst_slice_db;
  // That slice is the only fault.
  bool has_wrong_slice = false;
  // Values that are NaN or infinite on the CPU already.
  int64_t not_compared = 0;

  bool agrees() const { return !fault; }
};

// Floats agree if the whole and its worst row or channel reach their SQNR, with no new NaN or infinity; all else must
// be equal. Fails for a type whose elements cannot be read.
Agreement compare_with_cpu(const TypedBuffer& actual, const TypedBuffer& expected, const Tolerance& tolerance);

}  // namespace hexglass
