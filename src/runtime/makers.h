#pragma once

#include "planner/plan.h"
#include "planner/status.h"
#include "runtime/sample.h"

namespace hexglass {

// Makes the executors of one Piece from its nodes. Threads may call it at the same time.
class ExecutorMaker {
 public:
  virtual ~ExecutorMaker() = default;

  // Null if the CPU is to run these shapes instead. It keeps the owners of those weights that it goes on reading.
  virtual std::shared_ptr<Executor> for_npu(const Log& log, const Signature& signature, const Recipe& recipe,
                                            const Weights& weights) = 0;
  // It serves all shapes of these ranks.
  virtual std::shared_ptr<Executor> for_cpu(const Signature& signature, const Weights& weights, int threads) = 0;
  // The Piece keeps `most` Variants, and has no room for another.
  virtual void note_no_room(const Log& log, const Signature& signature, size_t most) = 0;
  virtual void note_dropped(const Signature& signature, bool is_for_room) = 0;
};

// What checks and repairs need besides.
class Workshop {
 public:
  struct Trial {
    // Null if the Recipe cannot be built.
    std::shared_ptr<Executor> executor;
    Plan plan;
  };

  virtual ~Workshop() = default;

  // The nodes just as they are written, with no copy of a weight.
  virtual std::shared_ptr<Executor> plain_cpu(const Region& region, const Ports& ports, const Signature& signature,
                                              const Weights& weights) = 0;
  // It leaves no trace in logs, reports, dumps or the cache.
  virtual Trial for_trial(const Signature& signature, const Recipe& recipe, const Weights& weights) = 0;

  // Unlike a run's, it may be written to at any time while the result of hold_host() lives.
  virtual Log lasting_log() const = 0;
  virtual std::shared_ptr<const void> hold_host() const = 0;

  // The cures that earlier processes have taken for these weights, in order.
  virtual std::vector<RepairRecord> recall(const Weights& weights) = 0;
  virtual void remember(const Log& log, const RepairRecord& repair) = 0;
};

}  // namespace hexglass
