#pragma once

#include <mutex>

#include "report/files.h"
#include "report/report_json.h"

namespace hexglass {

// Keeps the report and the op trace of one session up to date. Any thread may call it.
class Reporter {
 public:
  // `backend` is null if the session could not start.
  Reporter(
      FileSettings settings, std::shared_ptr<Outputs> outputs, std::shared_ptr<const qnn::Backend> backend,
      const Target& target, std::function<Status()> status = [] { return Status(); });

  // Fails if writing would lose a file. Call it before the work starts.
  void open(const std::filesystem::path& model);
  // The plan so far, for the report.
  void publish(const Plan& whole);
  // The plan as the host has accepted it, for the op trace and for later changes.
  void conclude(Plan whole);
  void update(const std::function<void(Plan&)>& change);
  // The status has changed.
  void update_status();
  // Brings the report up to date too.
  void write_status(const std::filesystem::path& path);
  // The session ends. Gives the report its last counts, unless it has been moved or replaced.
  void close() noexcept;
  // `stage` stands if the failure has none. If the report cannot be written, the failure itself is still told.
  void record(const std::exception_ptr& failure, ErrorStage stage) noexcept;

 private:
  bool is_wanted() const { return settings_.report_path || settings_.op_trace.is_on; }
  std::filesystem::path op_trace_path() const { return settings_.op_trace.folder / "qnn_op_trace.json"; }
  void write_report();
  void write_op_trace() const;

  const FileSettings settings_;
  const std::shared_ptr<Outputs> outputs_;
  const std::shared_ptr<const qnn::Backend> backend_;
  const std::function<Status()> status_;
  std::mutex mutex_;
  // Of the report as it was last written, unless that went to a stream.
  std::optional<std::filesystem::file_time_type> written_at_;
  int64_t written_runs_ = 0;
  std::string model_name_;
  Plan plan_;
  std::optional<ReportedError> error_;
};

}  // namespace hexglass
