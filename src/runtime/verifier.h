#pragma once

#include <set>

#include "runtime/repairer.h"

namespace hexglass {

// Stands between a Piece's runs and its executors, and lets no answer through that it has reason to doubt.
// docs/checks.md has the rules.
class Verifier {
 public:
  Verifier(VerifySettings settings, std::shared_ptr<const Region> region, Ports ports, const Weights& weights,
           ExecutorMaker& maker, Workshop& workshop, Tally& tally, Repairer::Recipes recipes);

  // `tenure` is the variant's, and on the NPU. False if the variant has another by now, which is to have the run.
  // The CPU gets the run as it is, so a check also covers the `fitting`, if there is one.
  bool run(const Log& log, Call& call, const Signature& signature, const std::shared_ptr<const Fitting>& fitting,
           const std::shared_ptr<Variant>& variant, const std::shared_ptr<Tenure>& tenure);

 private:
  class Attempt;

  void warn_once(const Log& log, const std::string& subject, const std::string& text);

  const VerifySettings settings_;
  const std::shared_ptr<const Region> region_;
  const Ports ports_;
  const Weights& weights_;
  Workshop& workshop_;
  Tally& tally_;
  // Among the ports, without the weights.
  std::vector<size_t> input_positions_;
  Checker checker_;
  // False once the CPU has proved unable to run these nodes.
  std::atomic<bool> can_check_ = true;
  std::mutex mutex_;
  std::set<std::string> warnings_;
  // Last, so that its threads end first.
  Repairer repairer_;
};

}  // namespace hexglass
