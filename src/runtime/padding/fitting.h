#pragma once

#include "runtime/padding/way.h"
#include "runtime/sample.h"

namespace hexglass {

// Brings one run's inputs to a bucket's shapes, and its results back.
class Fitting {
 public:
  // `shapes` are those of the inputs that are no weights.
  Fitting(std::shared_ptr<const Way> way, Layout layout, InputShapes shapes);

  const Layout& layout() const { return layout_; }
  const InputShapes& padded_shapes() const { return padded_shapes_; }
  bool has_pieces() const { return starts_.size() > 1; }
  bool changes_nothing() const { return padded_shapes_ == shapes_; }
  // How many elements the executor is given, over all pieces.
  int64_t padded_elements() const;

  // `executor` is built for padded_shapes().
  Findings run(const Log& log, Executor& executor, Call& call) const;

  // The two halves of a run. The first gives the results of each piece.
  std::vector<Sample> run_pieces(const Log& log, Executor& executor, const Call& call,
                                 const std::vector<ElementType>& output_types, Findings& findings) const;
  // `groups` has one for each axis of that output. Returns false if its shape does not follow them.
  bool cut(const std::vector<Sample>& pieces, size_t position, const std::vector<int>& groups, Call& call) const;

 private:
  HeldTensor padded_input(const Buffer<const void>& input, size_t position, int64_t start) const;

  std::shared_ptr<const Way> way_;
  Layout layout_;
  InputShapes shapes_, padded_shapes_;
  // Where each piece begins.
  std::vector<int64_t> starts_ = {0};
};

// Without a fitting, the executor gets the run as it is.
inline Findings run_fitted(const Log& log, Executor& executor, Call& call, const Fitting* fitting) {
  return fitting != nullptr ? fitting->run(log, executor, call) : executor.run(log, call);
}

int64_t elements_in(const InputShapes& shapes);

}  // namespace hexglass
