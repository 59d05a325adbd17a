#pragma once

#include <optional>

#include "qnn/backend.h"

namespace hexglass::qnn {

// The compiler's prediction of one run. It is not a measurement.
struct Estimate {
  uint64_t cycles = 0;
  uint64_t cycles_low = 0;
  uint64_t cycles_high = 0;
  uint64_t microseconds = 0;
  // Ops that the estimator has no cost for, and so counts as free.
  uint64_t unpriced_ops = 0;
};

// Collects the events of the call that it is passed to.
class Profile {
 public:
  Profile(const Log& log, const Backend& backend);

  api::Handle handle() const { return handle_.get(); }
  // After QnnGraph_finalize. The compiler makes estimates for only a few chips.
  std::optional<Estimate> estimate(const Log& log) const;

 private:
  Library library_;
  Owned handle_;
};

}  // namespace hexglass::qnn
