// Means and sums within a pattern, and the checks that they are taken and spread over the axes that a norm would use.
#pragma once

#include "graph/pattern.h"

namespace hexglass::pattern {

// A ReduceMean or ReduceSum of `source`, after up to two multiplications or divisions by a constant.
class Mean {
 public:
  explicit Mean(const Pattern& source);

  const Pattern& whole() const { return whole_; }
  const Pattern& reduction() const { return reduction_; }
  // What the true mean is multiplied by: n / (n - 1) for a sum over n - 1, and exactly 1 if it only differs from that
  // as a stored 1 / n does. The shapes must be static.
  double multiple(const Match& match) const;

 private:
  Pattern reduction_, whole_;
  std::vector<Pattern> factors_, divisors_;
};

// The axes of `x` over which the `reductions` that took part in the match run, sorted. Nothing unless they agree, the
// match computes only with floats of fixed shapes, and each result meets only the elements of `x` that it came from.
std::optional<Axes> statistic_axes(const Match& match, const Pattern& x, const std::vector<Pattern>& reductions);

}  // namespace hexglass::pattern
