#pragma once

#include <mutex>

#include "runtime/padding/axis_history.h"
#include "runtime/padding/masking.h"
#include "runtime/padding/trials.h"

namespace hexglass {

// Decides which runs of one region are padded, and to which shapes. Any thread may call it.
class Padder {
 public:
  // Null for a region that cannot be padded, whatever its nodes do.
  static std::unique_ptr<Padder> for_region(const std::shared_ptr<const Region>& region, const Ports& ports,
                                            const Weights& weights, Workshop& workshop);
  Padder(std::shared_ptr<const Region> region, Ports ports, const Weights& weights, Workshop& workshop);

  const std::optional<CachePorts>& caches() const { return caches_; }

  // Null if the run is to keep its shapes, as all do until the shapes have varied.
  std::shared_ptr<const Fitting> fitting_for(const Log& log, const Call& call, const Signature& signature);
  // Call after a run that has succeeded with its own shapes. The first of them is what later ones vary from.
  void note_exact_run(const Call& call);
  // For good.
  void stop(const Log& log, std::string_view why);

 private:
  struct Run {
    const Log& log;
    const Signature& signature;
    Sample::Inputs inputs;
    InputShapes shapes;
  };

  std::shared_ptr<const Way> way_for(const Run& run);
  void search(const Run& run);
  PaddingTrials::Outcome confirmed(const Run& run, const std::shared_ptr<const Way>& way, const Fitting& fitting);
  PaddingTrials::Outcome try_bucket(const Run& run, Way way, const Fitting& fitting, const Masking& masking);
  bool wants_search(const InputShapes& shapes) const;

  const std::shared_ptr<const Region> region_;
  const Ports ports_;
  const Weights& weights_;
  Workshop& workshop_;
  const std::optional<CachePorts> caches_;
  std::vector<size_t> positions_;
  std::set<size_t> bias_inputs_;

  // Held during trials, which runs of known buckets do not wait for.
  std::mutex trial_mutex_;
  // For real inputs.
  std::optional<PaddingTrials> trials_;

  // For the members below.
  std::mutex mutex_;
  AxisHistory history_;
  int searches_left_ = 4;
  std::shared_ptr<const Way> way_;
  // By the padded shapes, and whether there are several pieces.
  std::map<std::tuple<InputShapes, bool, Masking>, PaddingTrials::Outcome> buckets_;
};

}  // namespace hexglass
