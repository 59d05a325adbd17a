// Bounds on the real values of a program's tensors, from its weights alone.
#pragma once

#include <cmath>

#include "passes/range/weight_sizes.h"
#include "program/program.h"

namespace hexglass {

struct Bound {
  double low = -INFINITY, high = INFINITY;
  // Where more is known of each row along the last axis.
  std::shared_ptr<const RowBound> row;
  // Some elements are masked, and the bounds are those of the others.
  bool holds_mask = false;
  // Each row sums to 1, as after a Softmax.
  bool holds_shares = false;
  // The tensor of whose elements these are the largest, if any.
  std::optional<TensorId> maxima_of;

  double largest() const { return std::max(-low, high); }
  bool fits_half() const { return largest() <= kLargestHalf; }
};

// Inputs are taken to fit FP16, since the host sees to that.
class Bounds {
 public:
  Bounds(const Program& program, const std::vector<bool>& tolerates_masks);

  // Of a constant, this reads all elements when it is first asked.
  const Bound& of(TensorId id) const;

 private:
  const Program& program_;
  const std::vector<bool>& tolerates_masks_;
  mutable std::vector<std::optional<Bound>> known_;
};

}  // namespace hexglass
