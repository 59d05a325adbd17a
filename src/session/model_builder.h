#pragma once

#include "planner/planner.h"
#include "precompiled/shape_set.h"
#include "runtime/partition_dump.h"
#include "session/ledger.h"
#include "session/session.h"

namespace hexglass {

// A graph that the host asks about.
struct HostGraph {
  Graph graph;
  std::string name;
  // The model's own first, which is empty for one in memory.
  std::vector<std::filesystem::path> files;
};

// Nodes that are to become one Piece.
struct PieceClaim {
  std::vector<NodeId> nodes;
  // The host is to keep their weights, and hand them to each run.
  bool keeps_weights;
};

// The host's node for a claim that it has accepted.
struct FusedNode {
  std::string name;
  Ports ports;
};

struct Accepted {
  // Both are in the order of the fused nodes. Only a precompiled model has context nodes.
  std::vector<std::shared_ptr<Piece>> pieces;
  std::vector<ContextNode> context_nodes;
};

// Turns the graphs of one model into Pieces, in the host's two steps. The model is an application's, or a child's.
class ModelBuilder {
 public:
  virtual ~ModelBuilder() = default;

  const std::shared_ptr<SharedSession>& session() const { return session_; }

  // First step: plans and compiles. This is the last moment at which a node can go back to the CPU.
  std::vector<PieceClaim> claim(const Log& log, HostGraph& source);
  // Second step, for the latest claims.
  Accepted accept(const Log& log, const std::vector<FusedNode>& fused_nodes);
  // Tells what was decided, unless that is done. For the models where it never became clear which question was the
  // last.
  void conclude(const Log& log);

  // Passes a failure on to whoever needs its fields.
  virtual void record(const std::exception_ptr& failure, ErrorStage stage) = 0;

 protected:
  // `dump_step` is null unless the runs are counted elsewhere.
  ModelBuilder(std::shared_ptr<SharedSession> session, std::shared_ptr<const std::atomic<int64_t>> dump_step);

  Build build_with(const Log& log, PlannerSettings settings, const Recipe& recipe, const Graph& graph);
  // For a graph that has EPContext nodes, whose files are in `folder`.
  Build load(const Log& log, const Graph& graph, const std::filesystem::path& folder);
  const Ledger& ledger() const { return ledger_; }
  bool dumps_any_node() const { return dumps_any_node_; }

  const std::shared_ptr<SharedSession> session_;
  // Null unless the model is one.
  std::shared_ptr<const ShapeSet> shape_set_;

 private:
  // A claim between the two steps.
  struct Pending {
    // Its place among the latest plan's partitions, or among its regions.
    size_t index;
    std::vector<std::string> outputs;
    // Nothing for a region.
    std::optional<CompiledPartition> compiled;
    std::shared_ptr<PartitionDump> dump;
    // Null unless its nodes are kept.
    std::shared_ptr<const Region> region;
    std::map<std::string, Digest> compiled_weights;
  };

  virtual Build build(const Log& log, HostGraph& source) = 0;
  virtual const Recipe& recipe() const = 0;
  virtual bool keeps_sources(const Plan& plan) const = 0;
  virtual Piece::Listeners listeners() const = 0;
  virtual bool is_trial() const { return false; }
  // The plan of the whole model so far.
  virtual void publish(const Plan& whole) = 0;
  // Call once no more is asked about the model.
  virtual void check_names() const {}
  virtual std::string partition_name(const FusedNode& fused) = 0;
  virtual void adopt(const Log& /*log*/, const std::vector<BuiltPartition>& /*partitions*/, Accepted& /*accepted*/) {}
  virtual void announce(const Log& log, Plan whole) = 0;

  std::vector<PieceClaim> prepare_pieces(const Graph& graph, Build build);
  Piece::Source source_of(const Pending& pending, const FusedNode& fused) const;
  std::shared_ptr<Executor> first_executor(const Log& log, const BuiltPartition& partition, const Pending& pending,
                                           const Ports& ports);

  const std::shared_ptr<const std::atomic<int64_t>> dump_step_;
  CompilationMemo memo_;
  Ledger ledger_;
  std::vector<Pending> pending_;
  bool dumps_any_node_ = false;
  std::once_flag concluded_;
};

}  // namespace hexglass
