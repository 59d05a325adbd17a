#pragma once

#include <future>
#include <set>

#include "runtime/padding/padder.h"
#include "runtime/turnover.h"
#include "runtime/verifier.h"

namespace hexglass {

// Nodes that were claimed together, and what they have been built into. Any thread may call any function.
class Piece {
 public:
  // What it takes to build Variants. Without it, a Piece keeps neither nodes nor weights.
  struct Source {
    std::shared_ptr<const Region> region;
    std::shared_ptr<ExecutorMaker> maker;
    Recipe recipe;
    size_t most_variants = 1;
    // Those that the first executor was compiled with. An application may replace some, which shows only in a run.
    std::map<std::string, Digest> compiled_weights;
    // Null for neither checks nor padding.
    std::shared_ptr<Workshop> workshop;
    VerifySettings verify;
    bool pads = false;
  };
  // Who hears of the runs. A child session's Piece has only the second, and leaves the judging to its parent.
  struct Listeners {
    std::shared_ptr<Tally> tally;
    std::function<void(const Findings&)> parent;
  };

  // Where the model fixes the shapes, `first` is the executor that was built with the session. Otherwise it is null.
  Piece(std::vector<std::string> node_names, const Ports& ports, std::shared_ptr<Executor> first,
        std::optional<Source> source, Listeners listeners);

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
  struct Kept {
    FutureVariant variant;
    int64_t last_run = 0;
    bool has_recurred = false;
  };
  using Dropped = std::map<Signature, Kept>::node_type;
  struct Input {
    std::string name;
    size_t position;
    Region::Role role;
  };

  Signature signature_of(const Call& call) const;
  void borrow_weights(const Log& log, const Call& call);
  void add_cure(const RepairRecord& repair);
  void answer_despite_reset(const Log& log, Call& call);
  void answer(const Log& log, Call& call);
  void drop_passing_shapes(const Signature& but);
  bool is_worth_exact_shapes(const Signature& signature);
  // Gives null, or why the CPU is to answer instead.
  const char* run_variant(const Log& log, Call& call, const Signature& signature,
                          const std::shared_ptr<const Fitting>& fitting);
  void run_unchecked(const Log& log, Call& call, Executor& executor, const Fitting* fitting) const;
  void run_on_cpu(const Log& log, Call& call, const Signature& signature, const char* reason);
  // Null if the CPU is to run these shapes, for that reason.
  std::shared_ptr<Variant> variant_for(const Log& log, const Signature& signature, const char*& cpu_reason);
  std::shared_ptr<Variant> add_variant(const Log& log, const Signature& signature, std::unique_lock<std::mutex>& lock,
                                       Dropped dropped = {});
  std::shared_ptr<Executor> cpu_executor(const Signature& signature, const Call& call);
  void replace_executors(const std::function<std::shared_ptr<Tenure>(const Signature&)>& make);

  const std::vector<std::string> node_names_;
  const Ports ports_;
  std::optional<Source> source_;
  const Listeners listeners_;
  std::vector<Input> keyed_inputs_, weight_inputs_;
  // Only a run shows where the weights lie.
  std::once_flag borrowing_;
  std::atomic<bool> has_weights_ = false;
  Weights weights_;
  // Null unless shapes may be padded.
  std::unique_ptr<Padder> padder_;
  std::once_flag first_padding_;

  // For the members below and the recipe. Never held during a build, so that runs of known shapes do not wait for one.
  std::mutex mutex_;
  std::map<Signature, Kept> variants_;
  int64_t runs_ = 0;
  Turnover turnover_;
  // The shapes of the latest runs, and how many in a row have had them.
  std::pair<Signature, int> streak_;
  // The shapes for which nothing could be built. They run on the CPU without another try.
  std::set<Signature> unbuildable_;
  bool is_on_cpu_ = false;

  // One change of all Variants at a time.
  std::mutex change_mutex_;

  std::mutex cpu_mutex_;
  // By the ranks of the inputs.
  std::map<std::vector<size_t>, std::shared_ptr<Executor>> cpu_executors_;

  // Made by the first run, if runs are checked. Last, so that its repairs end first.
  std::optional<Verifier> verifier_;
};

}  // namespace hexglass
