#pragma once

#include "precompiled/shape_set.h"
#include "session/cure_file.h"
#include "session/session.h"

namespace hexglass {

// Makes a Piece's executors as child sessions of the host, whose shape inference and constant folding remove the
// arithmetic on sizes. Tells the user and the report what came of each.
class ChildExecutors final : public ExecutorMaker, public Workshop {
 public:
  // `name` is the Piece's in the plan. With a shape set, the children load its models, and nothing is compiled.
  ChildExecutors(std::shared_ptr<SharedSession> session, std::string name, std::shared_ptr<const Region> region,
                 Ports ports, std::shared_ptr<const ShapeSet> shape_set);

  std::shared_ptr<Executor> for_npu(const Log& log, const Signature& signature, const Recipe& recipe,
                                    const Weights& weights) override;
  std::shared_ptr<Executor> for_cpu(const Signature& signature, const Weights& weights, int threads) override;
  void note_no_room(const Log& log, const Signature& signature, size_t most) override;
  void note_dropped(const Signature& signature, bool is_for_room) override;

  std::shared_ptr<Executor> plain_cpu(const Region& region, const Ports& ports, const Signature& signature,
                                      const Weights& weights) override;
  Trial for_trial(const Signature& signature, const Recipe& recipe, const Weights& weights) override;
  Log lasting_log() const override { return session_->host.lasting_log; }
  std::shared_ptr<const void> hold_host() const override { return session_->host.hold(); }
  std::vector<RepairRecord> recall(const Weights& weights) override;
  void remember(const Log& log, const RepairRecord& repair) override;

 private:
  struct DumpTurns;
  class InDumpTurns;

  std::shared_ptr<ChildLink> link_for(const Log& log, const Recipe& recipe) const;
  std::shared_ptr<Executor> in_dump_turns(std::shared_ptr<Executor> executor) const;
  void report(const Signature& signature, const Plan& plan, bool has_failed) const;
  void warn_of_fallback(const Log& log, const Signature& signature, const Plan& plan);
  // Whether this is the first warning about `subject`.
  bool is_new_warning(const std::string& subject);

  const std::shared_ptr<SharedSession> session_;
  const std::string name_;
  const std::shared_ptr<const Region> region_;
  const Ports ports_;
  const std::shared_ptr<const ShapeSet> shape_set_;
  const std::string description_;
  const std::shared_ptr<DumpTurns> dump_turns_;
  std::atomic<int> builds_ = 0;
  std::once_flag has_exceeded_limit_;
  std::mutex mutex_;
  std::set<std::string> warnings_;
  // Set by recall(), if there is a cache.
  std::optional<CureFile> cures_;
};

}  // namespace hexglass
