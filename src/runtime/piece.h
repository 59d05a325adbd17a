#pragma once

#include <future>
#include <set>

#include "graph/region.h"
#include "planner/plan.h"
#include "runtime/variant.h"

namespace hexglass {

// The host's own copy of a Piece's weights, by name. It lasts as long as the session.
using Weights = std::map<std::string, Buffer<const void>>;

// Makes the executors of one Piece from its nodes. Threads may call it at the same time.
class ExecutorMaker {
 public:
  virtual ~ExecutorMaker() = default;

  // Null if the CPU is to run these shapes instead.
  virtual std::shared_ptr<Executor> for_npu(const Log& log, const Signature& signature, const Recipe& recipe,
                                            const Weights& weights) = 0;
  // It serves all shapes of these ranks.
  virtual std::shared_ptr<Executor> for_cpu(const Signature& signature, const Weights& weights) = 0;
  // The Piece has no room for another Variant. Throws if the CPU may not run it.
  virtual void note_no_room(const Log& log, const Signature& signature) = 0;
};

// Nodes that were claimed together, and what they have been built into. Any thread may call any function.
class Piece {
 public:
  // What it takes to build Variants. Without it, a Piece keeps neither nodes nor weights.
  struct Source {
    std::shared_ptr<const Region> region;
    std::unique_ptr<ExecutorMaker> maker;
    Recipe recipe;
    size_t most_variants = 1;
  };

  // Where the model fixes the shapes, `first` is the executor that was built with the session. Otherwise it is null.
  Piece(std::vector<std::string> node_names, const Ports& ports, std::shared_ptr<Executor> first,
        std::optional<Source> source);

  const std::vector<std::string>& node_names() const { return node_names_; }
  bool has_source() const { return source_.has_value(); }

  void run(const Log& log, Call& call);

  // These three need a source. Runs go on meanwhile, and a Variant keeps its executor if the new one cannot be made.
  void rebuild(const Log& log, const Recipe& recipe);
  // Until the next rebuild, also for new shapes.
  void move_to_cpu();
  // The next run of a shape builds its Variant anew.
  void drop_variants();

 private:
  using FutureVariant = std::shared_future<std::shared_ptr<Variant>>;
  struct Input {
    std::string name;
    size_t position;
    Region::Role role;
  };

  Signature signature_of(const Call& call) const;
  void borrow_weights(const Call& call);
  std::shared_ptr<Executor> executor_for(const Log& log, const Signature& signature);
  std::shared_ptr<Variant> add_variant(const Log& log, const Signature& signature, std::unique_lock<std::mutex>& lock);
  std::shared_ptr<Executor> cpu_executor(const Signature& signature);
  void replace_executors(const std::function<std::shared_ptr<Executor>(const Signature&)>& make);

  const std::vector<std::string> node_names_;
  std::optional<Source> source_;
  std::vector<Input> keyed_inputs_, weight_inputs_;
  // Only a run shows where the weights lie.
  std::once_flag borrowing_;
  std::atomic<bool> has_weights_ = false;
  Weights weights_;

  // For the members below and the recipe. Never held during a build, so that runs of known shapes do not wait for one.
  std::mutex mutex_;
  std::map<Signature, FutureVariant> variants_;
  // The shapes for which nothing could be built. They run on the CPU without another try.
  std::set<Signature> unbuildable_;
  bool is_on_cpu_ = false;

  // One change of all Variants at a time.
  std::mutex change_mutex_;

  std::mutex cpu_mutex_;
  // By the ranks of the inputs.
  std::map<std::vector<size_t>, std::shared_ptr<Executor>> cpu_executors_;
};

}  // namespace hexglass
