#pragma once

#include "runtime/check.h"
#include "runtime/makers.h"
#include "runtime/padding/fitting.h"
#include "runtime/tally.h"
#include "runtime/variant.h"

namespace hexglass {

struct VerifySettings {
  enum class Mode { off, automatic, always };

  Mode mode = Mode::automatic;
  bool may_use_cpu = true;
  // For one repair. A trial that is under way is finished.
  int repair_seconds = 120;
};

// Mends the Variants of one Piece in the background.
class Repairer {
 public:
  // A wrong run, with copies of all that it read.
  struct Case {
    std::shared_ptr<Variant> variant;
    std::shared_ptr<Tenure> tenure;
    Signature signature;
    // Null unless the signature is a bucket's.
    std::shared_ptr<const Fitting> fitting;
    Alarm alarm;
    Sample::Inputs inputs;
    Expectation expectation;
  };
  // The Piece's Recipe, which takes each cure for the shapes to come.
  struct Recipes {
    std::function<Recipe()> current;
    std::function<void(const RepairRecord&)> add;
  };

  Repairer(VerifySettings settings, ExecutorMaker& maker, Workshop& workshop, const Checker& checker, Tally& tally,
           Recipes recipes);
  Repairer(const Repairer&) = delete;
  Repairer& operator=(const Repairer&) = delete;
  // Stops the repairs after their current trials.
  ~Repairer();

  // Hold the tenure's mutex. The host frees its weights before it releases the Piece, so the repair copies them.
  void start(Case wrong, const Weights& weights);

 private:
  void repair(const Case& wrong, const Weights& weights, const std::function<bool()>& is_wanted);
  void conclude(const Case& wrong, const RepairRecord& repair, const std::shared_ptr<Executor>& cured) const;

  const VerifySettings settings_;
  ExecutorMaker& maker_;
  Workshop& workshop_;
  const Checker& checker_;
  Tally& tally_;
  const Recipes recipes_;

  // One repair at a time, so that the next begins with its cure.
  std::mutex turn_;
  std::atomic<bool> is_stopping_ = false;
  // For the members below.
  std::mutex mutex_;
  std::shared_ptr<const void> host_;
  std::weak_ptr<const Weights> copied_weights_;
  std::vector<std::shared_future<void>> repairs_;
};

}  // namespace hexglass
