#include "qnn/messages.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace hexglass::qnn {
namespace {

constexpr size_t kMostTellingLines = 4;

Severity own_severity(uint32_t level) {
  switch (level) {
    case api::kLogWarn: return Severity::warning;
    case api::kLogInfo: return Severity::info;
    case api::kLogVerbose:
    case api::kLogDebug: return Severity::verbose;
    default: return Severity::error;
  }
}

std::string level_name(uint32_t level) {
  static constexpr std::array kNames = {"ERROR", "WARN", "INFO", "VERBOSE", "DEBUG"};
  return level >= api::kLogError && level <= api::kLogDebug ? kNames[level - 1] : fmt::format("level {}", level);
}

void write_lines(const Log& log, const BackendLines& lines, Severity loudest) {
  for (const BackendLine& line : lines) {
    const Severity severity = std::min(own_severity(line.level), loudest);
    if (log.shows(severity)) log.write(severity, fmt::format("backend {}: {}", level_name(line.level), line.text));
  }
}

// The text on one line, without the backend's source position and level tags.
std::string without_tags(std::string_view text) {
  for (const std::string_view tag : {"<E>", ":ERROR:"}) {
    if (const size_t at = text.find(tag); at != std::string_view::npos) text.remove_prefix(at + tag.size());
  }
  return fmt::to_string(fmt::join(split(text, '\n'), " "));
}

bool is_noise(std::string_view text) {
  static constexpr std::array kNoise = {// Logged for every graph.
                                        "unexpected GraphHtpSettings option",
                                        // Repeats an earlier line with the name of an op, often the wrong one.
                                        "\" generated: ",
                                        // A catalogue of all that the op takes.
                                        "Supported I/O datatype sets", "Please refer to",
                                        // These only pass the failure up.
                                        "call failed", "action failed", "prepare failed", "validateOpConfig failed",
                                        "Failed to validate op", "Failed to finalize"};
  return std::ranges::any_of(kNoise, [&](const char* noise) { return text.find(noise) != std::string_view::npos; });
}

std::string indented_lines(const BackendLines& lines) {
  std::string text;
  for (const std::string& line : telling_lines(lines)) text += "\n  backend: " + line;
  return text;
}

}  // namespace

void log_collected(const Log& log, const BackendLines& lines) {
  if (log.raw_backend) write_lines(log, lines, Severity::error);
}

void log_outcome(const Log& log, const BackendLines& lines, Outcome outcome) {
  if (log.raw_backend) return;
  switch (outcome) {
    case Outcome::surfaced: return write_lines(log, lines, Severity::error);
    case Outcome::recovered:
    case Outcome::succeeded: return write_lines(log, lines, Severity::info);
    case Outcome::answered: return write_lines(log, lines, Severity::verbose);
  }
}

api::LogLevel backend_level_for(const Log& log) {
  if (log.shows(Severity::verbose)) return api::kLogDebug;
  return log.shows(Severity::info) ? api::kLogInfo : api::kLogWarn;
}

std::string_view gist(std::string_view line) { return line.substr(0, line.find("(0x")); }

std::vector<std::string> telling_lines(const BackendLines& lines) {
  std::vector<std::string> telling;
  for (const BackendLine& line : lines) {
    if (own_severity(line.level) != Severity::error || is_noise(line.text)) continue;
    const std::string text = without_tags(line.text);
    const auto is_repeat = [&](const std::string& earlier) { return gist(earlier) == gist(text); };
    if (!text.empty() && std::ranges::none_of(telling, is_repeat)) telling.push_back(text);
    if (telling.size() == kMostTellingLines) break;
  }
  return telling;
}

CallFailed::CallFailed(std::string result, const BackendLines& lines, int code)
    : BackendError(result + indented_lines(lines), lines), result_(std::move(result)), code_(code) {}

std::string CallFailed::evidence() const { return indented_lines(lines()) + "\n  " + result_; }

}  // namespace hexglass::qnn
