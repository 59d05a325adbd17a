// What becomes of the backend's log lines. It logs errors during calls that succeed and for every routine refusal, so
// the outcome of a call decides how loud its lines are, not their own level.
#pragma once

#include "base/error.h"
#include "base/log.h"
#include "qnn/process.h"

namespace hexglass::qnn {

enum class Outcome {
  // The call failed, and the user gets the failure.
  surfaced,
  // The call failed, and we found another way.
  recovered,
  // The call was a question to the validator.
  answered,
  succeeded,
};

// Call as soon as the lines are collected: with backend_log=raw this is where they are logged.
void log_collected(const Log& log, const BackendLines& lines);
// Call once the outcome is known.
void log_outcome(const Log& log, const BackendLines& lines, Outcome outcome);

// The backend level at which no line that `log` could show is missed.
api::LogLevel backend_level_for(const Log& log);

// A line up to the id of an op: what repeats of one complaint have in common.
std::string_view gist(std::string_view line);

// The few error lines that say why a call failed, without those that appear on every call or only pass a code along.
std::vector<std::string> telling_lines(const BackendLines& lines);

// A failure with backend lines behind it. Whoever catches it for good passes them to log_outcome.
class BackendError : public Error {
 public:
  BackendError(const std::string& message, BackendLines lines, ErrorFields fields = {})
      : Error(message, std::move(fields)), lines_(std::move(lines)) {}
  const BackendLines& lines() const { return lines_; }

 private:
  BackendLines lines_;
};

// The NPU was reset, and its graph could not be loaded again.
class NpuWasReset : public BackendError {
 public:
  explicit NpuWasReset(const BackendError& error) : BackendError(error) {}
};

// One QNN call failed.
class CallFailed : public BackendError {
 public:
  CallFailed(std::string result, const BackendLines& lines, int code = 0);

  int code() const { return code_; }

  // "QnnGraph_finalize returned 1002 (QNN_COMMON_ERROR_MEM_ALLOC)"
  const std::string& result() const { return result_; }
  // The telling lines and the result, each on an indented line of its own.
  std::string evidence() const;
  // The same failure, told as `sentence` followed by the evidence.
  BackendError explained(const std::string& sentence, ErrorFields fields = {}) const {
    return {sentence + evidence(), lines(), std::move(fields)};
  }

 private:
  std::string result_;
  int code_;
};

}  // namespace hexglass::qnn
