// What a run on the NPU shows of its own numbers.
#pragma once

#include <array>
#include <optional>

#include "base/error.h"

namespace hexglass {

// A sign that the run's result may be wrong.
struct Alarm {
  enum class Kind { non_finite_input, out_of_range_input, integer_overflow, overflow, domain, failed_check };

  Kind kind;
  // A clause that names the node: "the values of 'add' outgrow FP16".
  std::string text;
  // Empty if it is not known.
  std::string node;
  // The name of the input, if one is to blame.
  std::string input;
};

// As the status has it.
inline const char* format_as(Alarm::Kind kind) {
  constexpr std::array kNames = {"non_finite_input", "out_of_range_input", "integer_overflow", "overflow",
                                 "domain",           "failed_check"};
  return kNames.at(static_cast<size_t>(kind));
}

struct Findings {
  // The first.
  std::optional<Alarm> alarm;
  // The largest size in each watched input, and in each sentinel and output. One executor gives as many in every run.
  std::vector<float> input_sizes, result_sizes;

  void append(const Findings& later) {
    if (!alarm) alarm = later.alarm;
    input_sizes.insert(input_sizes.end(), later.input_sizes.begin(), later.input_sizes.end());
    result_sizes.insert(result_sizes.end(), later.result_sizes.begin(), later.result_sizes.end());
  }
};

// The run has not come to its end, and the alarm may be why.
class AlarmedFailure : public Error {
 public:
  AlarmedFailure(const std::string& message, Alarm alarm)
      : Error(message, {.cause = ErrorCause::numbers}), alarm_(std::move(alarm)) {}
  const Alarm& alarm() const { return alarm_; }

 private:
  Alarm alarm_;
};

}  // namespace hexglass
