#pragma once

#include "graph/witnesses.h"
#include "runtime/makers.h"
#include "runtime/padding/fitting.h"

namespace hexglass {

// Has the CPU show whether padding changes a region's answer.
class PaddingTrials {
 public:
  enum class Outcome {
    same,
    different,
    // The CPU runs the inputs as they are, but not padded.
    refused,
    // It does not even run them as they are, or gives NaN.
    inconclusive
  };

  PaddingTrials(Witnessed witnessed, const Ports& ports, const Signature& signature, const Weights& weights,
                Workshop& workshop);

  // Whether the CPU runs these inputs as they are.
  bool accepts(const Log& log, const Sample::Inputs& inputs);
  // A way that does not know its outputs yet learns them, if the outcome is `same`.
  Outcome compare(const Log& log, Way& way, const Layout& layout, const Sample::Inputs& inputs);

 private:
  size_t position_of(ValueId output) const;
  Buffer<const void> value_in(const Sample& sample, ValueId id) const;
  bool is_same(const Fitting& fitting, const std::vector<Sample>& pieces, size_t position,
               const std::vector<int>& groups, const Sample& plain) const;
  bool keeps_padding_out(const Selection& selection, const Sample& plain, const std::vector<Sample>& pieces) const;

  const Witnessed witnessed_;
  const Weights& weights_;
  const size_t output_count_;
  // The Piece's, and then the inner values.
  Ports ports_;
  std::vector<ValueId> output_values_;
  std::vector<ElementType> output_types_;
  double min_sqnr_;
  std::shared_ptr<Executor> cpu_;
};

}  // namespace hexglass
