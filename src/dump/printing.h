#pragma once

#include "base/constant.h"

namespace hexglass::dump {

// Nested lists with a row to a line. A tensor of more than `threshold` elements (0: any) shows `edge_items` at each end
// of each axis.
std::string print_values(const Constant& value, int64_t threshold, int64_t edge_items);

struct Statistics {
  // Of the finite elements; NaN if there are none.
  double minimum, maximum;
  int64_t nans = 0, infinities = 0;

  bool exceeds(double limit) const { return infinities > 0 || maximum > limit || minimum < -limit; }
};

Statistics statistics_of(const Constant& value);

}  // namespace hexglass::dump
