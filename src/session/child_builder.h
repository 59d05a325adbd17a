#pragma once

#include "session/child_link.h"
#include "session/model_builder.h"

namespace hexglass {

// Builds the model of a child session, and leaves the telling to the Piece that opened it.
class ChildBuilder final : public ModelBuilder {
 public:
  explicit ChildBuilder(std::shared_ptr<ChildLink> link)
      : ModelBuilder(link->session, link->dump_step), link_(std::move(link)) {}

  void record(const std::exception_ptr& failure, ErrorStage /*stage*/) override { link_->leave_failure(failure); }

 private:
  Build build(const Log& log, HostGraph& source) override;
  const Recipe& recipe() const override { return link_->recipe; }
  bool keeps_sources(const Plan& /*plan*/) const override { return false; }
  Piece::Listeners listeners() const override {
    return {.parent = [link = link_](const Findings& findings) { link->leave_findings(findings); }};
  }
  bool is_trial() const override { return link_->is_trial; }
  void publish(const Plan& whole) override { link_->plan = whole; }
  std::string partition_name(const FusedNode& /*fused*/) override {
    return fmt::format("{}_{}", link_->name, count_++);
  }
  void announce(const Log& /*log*/, Plan whole) override { link_->plan = std::move(whole); }

  const std::shared_ptr<ChildLink> link_;
  int count_ = 0;
};

}  // namespace hexglass
