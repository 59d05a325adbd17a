// Holds one run of a Piece against the CPU.
#pragma once

#include "graph/reference.h"
#include "runtime/agreement.h"
#include "runtime/sample.h"

namespace hexglass {

// The CPU's results for one sample, and how near the NPU's must be.
class Expectation {
 public:
  // `margin` is in dB, and asks more of floats. Nothing if all agree.
  std::optional<Alarm> fault_in(Call& call, double margin = 0) const;
  void copy_into(Call& call) const;

 private:
  friend class Checker;
  struct Output {
    size_t position;
    std::string name, node;
    HeldTensor value;
    // Nothing if a near tie may have changed all of it.
    std::optional<Tolerance> tolerance;
  };

  std::vector<Output> outputs_;
};

// What the checks of one Piece have in common.
class Checker {
 public:
  Checker(const Region& region, Ports ports);

  // The nodes that the CPU runs, and their ports. These begin with the Piece's own.
  const Region& region() const { return reference_.region; }
  const Ports& ports() const { return ports_; }

  // `cpu` runs region(). The result needs neither the inputs nor the weights afterwards.
  Expectation expect(const Log& log, Executor& cpu, const Sample::Inputs& inputs, const Weights& weights) const;
  // A sample for a repair's trial.
  Sample trial_sample(const Sample::Inputs& inputs) const { return {inputs, output_types_, /*is_from_host=*/false}; }

 private:
  Reference reference_;
  Ports ports_;
  std::vector<ElementType> output_types_;
};

}  // namespace hexglass
