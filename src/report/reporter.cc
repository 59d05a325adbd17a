#include "report/reporter.h"

#include "base/os.h"
#include "base/text.h"
#include "report/graph_json.h"
#include "report/status_json.h"

namespace hexglass {
namespace {

Purpose report_purpose() {
  return {"a report", [](const std::filesystem::path& path) {
            return file_begins_with(path, "{") && file_holds(path, R"("hexglass-report")", /*within_bytes=*/48);
          }};
}

Purpose op_trace_purpose() { return beginning_with("an op trace", "{\n \"schema_version\": 2,\n \"model_name\": "); }

ReportedError reported(const std::exception_ptr& failure, ErrorStage stage) {
  const auto with = [&](Error error, ErrorCause cause) -> ReportedError {
    error.complete({stage, cause});
    return {error.fields(), printable_lines(error.what())};
  };
  try {
    std::rethrow_exception(failure);
  } catch (const InvalidModel& error) {
    return with(error, ErrorCause::invalid_model);
  } catch (const qnn::BackendError& error) {
    return with(error, ErrorCause::backend);
  } catch (const Error& error) {
    return with(Error(printable(error.what()), error.fields()), ErrorCause::other);
  } catch (const std::invalid_argument& error) {
    return with(Error(printable(error.what())), ErrorCause::option);
  } catch (const std::exception& error) {
    return with(Error(printable(error.what())), ErrorCause::other);
  }
}

}  // namespace

Reporter::Reporter(FileSettings settings, std::shared_ptr<Outputs> outputs, std::shared_ptr<const qnn::Backend> backend,
                   const Target& target, std::function<Status()> status)
    : settings_(std::move(settings)),
      outputs_(std::move(outputs)),
      backend_(std::move(backend)),
      status_(std::move(status)),
      plan_{.target = target} {}

void Reporter::open(const std::filesystem::path& model) {
  const std::lock_guard lock(mutex_);
  model_name_ = text_of(model.filename());
  if (settings_.report_path) honour("report_path", [&] { outputs_->check(*settings_.report_path, report_purpose()); });
  if (settings_.op_trace.is_on)
    honour("enable_framework_op_trace", [&] { outputs_->check(op_trace_path(), op_trace_purpose()); });
}

void Reporter::publish(const Plan& whole) {
  if (!is_wanted()) return;
  const std::lock_guard lock(mutex_);
  plan_ = whole;
  error_.reset();
  write_report();
}

void Reporter::conclude(Plan whole) {
  if (!is_wanted()) return;
  const std::lock_guard lock(mutex_);
  plan_ = std::move(whole);
  write_op_trace();
}

void Reporter::update(const std::function<void(Plan&)>& change) {
  if (!is_wanted()) return;
  const std::lock_guard lock(mutex_);
  change(plan_);
  write_report();
  write_op_trace();
}

void Reporter::record(const std::exception_ptr& failure, ErrorStage stage) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    error_ = reported(failure, stage);
    write_report();
  } catch (...) {
    return;
  }
}

void Reporter::update_status() {
  if (!settings_.report_path) return;
  const std::lock_guard lock(mutex_);
  // Counts alone are no reason to bring back a file that has gone, or to put another document into a stream.
  std::error_code gone;
  if (written_at_ && written_at_ == std::filesystem::last_write_time(*settings_.report_path, gone)) write_report();
}

void Reporter::write_status(const std::filesystem::path& path) {
  nlohmann::ordered_json json = {{"format", "hexglass-status"}, {"version", 1}};
  json.update(status_json(status_()));
  outputs_->write(path, beginning_with("a status", R"({"format":"hexglass-status")"),
                  json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  update_status();
}

void Reporter::close() noexcept {
  try {
    const Status status = status_();
    if (status.npu_runs + status.cpu_runs != written_runs_) update_status();
  } catch (...) {
    return;
  }
}

void Reporter::write_report() {
  if (!settings_.report_path) return;
  const std::filesystem::path& path = *settings_.report_path;
  const Status status = status_();
  const std::string report = report_json(plan_, backend_.get(), error_, status);
  honour("report_path", [&] { outputs_->write(path, report_purpose(), report); });
  std::error_code gone;
  written_at_ = os::is_stream(path) ? std::nullopt : std::optional(std::filesystem::last_write_time(path, gone));
  written_runs_ = status.npu_runs + status.cpu_runs;
}

void Reporter::write_op_trace() const {
  if (!settings_.op_trace.is_on || !plan_.binaries.empty()) return;
  Plan all = plan_;
  std::erase_if(all.verdicts, [](const Verdict& verdict) { return verdict.region; });
  for (const RegionPlan& region : plan_.regions) {
    for (const ShapePlan& shape : region.shapes) all.append(shape.plan);
  }
  honour("enable_framework_op_trace",
         [&] { outputs_->write(op_trace_path(), op_trace_purpose(), op_trace_json(model_name_, all, *backend_)); });
}

}  // namespace hexglass
