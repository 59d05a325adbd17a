#pragma once

#include "plugin/active_runs.h"
#include "session/child_link.h"
#include "session/child_model.h"

namespace hexglass {

// The one option of a child's provider.
constexpr const char* kChildTokenKey = "child_token";

// The links of the child sessions that are being created, by their tokens.
class ChildTokens {
 public:
  std::string issue(std::shared_ptr<ChildLink> link);
  // A token serves once. Null for any other text.
  std::shared_ptr<ChildLink> redeem(const std::string& token);

 private:
  std::mutex mutex_;
  uint64_t issued_ = 0;
  std::map<std::string, std::shared_ptr<ChildLink>> links_;
};

// Holds the process's one environment.
Ort::Env host_environment();

// Runs a Piece in a session of ONNX Runtime.
class ChildSession final : public Executor {
 public:
  // With a link, the session has Hexglass as its provider. Without, it is the CPU executor.
  ChildSession(const ChildModel& model, std::shared_ptr<ChildLink> link, ChildTokens& tokens,
               std::shared_ptr<const ActiveRuns> parent_runs);

  Findings run(const Log& log, Call& call) override;

 private:
  void run_session(const std::vector<Ort::Value>& inputs, std::vector<Ort::Value>& outputs, bool is_from_host);

  const std::shared_ptr<ChildLink> link_;
  const std::shared_ptr<const ActiveRuns> parent_runs_;
  std::vector<ChildModel::Input> inputs_;
  const std::vector<std::string> outputs_;
  const std::vector<size_t> output_positions_;
  // They point into the members above.
  std::vector<const char*> input_names_, output_names_;
  // Where it is known, the result is written straight to its place.
  std::vector<std::optional<Shape>> output_shapes_;
  const Ort::MemoryInfo host_memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  Ort::Session session_{nullptr};
};

}  // namespace hexglass
