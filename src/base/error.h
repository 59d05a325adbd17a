#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace hexglass {

// docs/report.md describes both.
enum class ErrorStage { unknown, options, start, plan, load, exporting, run };
enum class ErrorCause { other, option, library, file, refused, invalid_model, backend, shapes, numbers };

// What a program needs to know of a failure, so that none has to read its sentence.
struct ErrorFields {
  ErrorStage stage = ErrorStage::unknown;
  ErrorCause cause = ErrorCause::other;
  std::vector<std::string> nodes;
};

// A failure whose text is meant for the user.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorFields fields = {})
      : std::runtime_error(message), fields_(std::move(fields)) {}

  const ErrorFields& fields() const { return fields_; }
  // Fills in what the code that threw could not know.
  void complete(const ErrorFields& known) {
    if (fields_.stage == ErrorStage::unknown && known.stage != ErrorStage::unknown) fields_.stage = known.stage;
    if (fields_.cause == ErrorCause::other && known.cause != ErrorCause::other) fields_.cause = known.cause;
    if (fields_.nodes.empty() && !known.nodes.empty()) fields_.nodes = known.nodes;
  }

 private:
  ErrorFields fields_;
};

// Gives what `body` gives. An Error that it throws is completed with `known`.
template <typename Body>
auto with_error_fields(const ErrorFields& known, Body body) try {
  return body();
} catch (Error& error) {
  error.complete(known);
  throw;
}

// A node cannot run on the NPU. The text completes "The node stays on the CPU because ...".
class Unsupported : public Error {
 public:
  using Error::Error;
};

// A precompiled model that cannot be loaded. Applications tell this from other failures, and compile anew.
class InvalidModel : public Error {
 public:
  using Error::Error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail(ErrorCause cause, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...), {.cause = cause});
}

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) refuse(format, std::forward<Args>(args)...);
}

}  // namespace hexglass
