#pragma once

#include "session/model_builder.h"

namespace hexglass {

// Builds the model of an application's session. Only that may be precompiled, exported, tuned or rebuilt.
class ApplicationBuilder final : public ModelBuilder {
 public:
  explicit ApplicationBuilder(std::shared_ptr<SharedSession> session);
  ~ApplicationBuilder() override { session_->reporter.close(); }

  // Empty unless a precompiled model is written.
  const std::string& compatibility() const { return compatibility_; }
  void set_dynamic_option(const Log& log, std::string_view key, const std::string& value);
  void record(const std::exception_ptr& failure, ErrorStage stage) override;

 private:
  Build build(const Log& log, HostGraph& source) override;
  const Recipe& recipe() const override { return options_.recipe; }
  bool keeps_sources(const Plan& plan) const override { return !exporter_ && plan.binaries.empty(); }
  Piece::Listeners listeners() const override { return {.tally = session_->tally}; }
  void publish(const Plan& whole) override { session_->reporter.publish(whole); }
  void check_names() const override;
  std::string partition_name(const FusedNode& fused) override { return fused.name; }
  void adopt(const Log& log, const std::vector<BuiltPartition>& partitions, Accepted& accepted) override;
  void announce(const Log& log, Plan whole) override;

  Build open_precompiled(const Log& log, const Graph& graph);
  // Empty where nothing needs one.
  std::string checked_fingerprint(const Graph& graph) const;
  void check_cpu_nodes(const Recipe& recipe) const;
  // The path after which a precompiled model's binary is named, or beside which it lies.
  std::filesystem::path context_path() const;
  // Where ONNX Runtime will write the precompiled model, and where its binary goes.
  ExportPaths export_paths() const;
  void change_pieces(const std::function<void(Piece&)>& change) const;

  const Options& options_;
  // Empty for a model in memory.
  std::filesystem::path model_path_;
  std::string graph_name_;
  // Null unless a precompiled model is asked for.
  std::unique_ptr<Exporter> exporter_;
  std::string compatibility_;

  // For the dynamic options.
  std::mutex mutex_;
  Recipe latest_recipe_;
  std::vector<std::weak_ptr<Piece>> pieces_;
};

}  // namespace hexglass
