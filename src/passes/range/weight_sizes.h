// What the proofs need to know of constants, read once and without holding them as doubles.
#pragma once

#include "base/constant.h"

namespace hexglass {

struct WeightSizes {
  double low = 0, high = 0;
  // The root of the mean square.
  double typical = 0;

  double largest() const { return high > -low ? high : -low; }
};

// With `skips_masks`, numbers at or below FP16's lowest count as zero.
WeightSizes sizes_of(const Constant& constant, bool skips_masks = false);

// What is known of a row x that is multiplied by weights: either |x[i]| <= scales[i], or, with a radius,
// x = scales * u + offsets for some u no longer than that.
struct RowBound {
  std::vector<float> scales, offsets;
  float radius = 0;
};

// The largest size of each output channel. The weights are [channels, depth] or, if `has_channels_last`,
// [depth, channels]; along the depth, `row` repeats.
std::vector<float> largest_products(const Constant& weights, int64_t channels, bool has_channels_last,
                                    const RowBound& row);

}  // namespace hexglass
