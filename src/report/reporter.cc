#include "report/reporter.h"

#include "base/text.h"
#include "report/graph_json.h"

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
                   const Target& target)
    : settings_(std::move(settings)),
      outputs_(std::move(outputs)),
      backend_(std::move(backend)),
      plan_{.target = target} {}

void Reporter::open(const std::filesystem::path& model) {
  const std::lock_guard lock(mutex_);
  model_name_ = model.filename();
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

void Reporter::write_report() const {
  if (!settings_.report_path) return;
  const std::string report = report_json(plan_, backend_.get(), error_);
  honour("report_path", [&] { outputs_->write(*settings_.report_path, report_purpose(), report); });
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
