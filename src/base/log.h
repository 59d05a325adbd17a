#pragma once

#include <functional>
#include <string>

namespace hexglass {

// Numbered as in ONNX Runtime.
enum class Severity { verbose, info, warning, error, fatal };

// Where messages go. Pass it down as an argument and never keep it in an object that has teardown work to do: by
// then the host's logger may be gone.
struct Log {
  std::function<void(Severity, const std::string&)> sink;
  Severity threshold = Severity::warning;
  // backend_log=raw
  bool raw_backend = false;
  // The option log_findings.
  Severity of_findings = Severity::warning;

  static Log silent() { return {.threshold = Severity::fatal}; }

  bool shows(Severity severity) const { return severity >= threshold; }

  void write(Severity severity, const std::string& text) const {
    if (shows(severity)) sink(severity, text);
  }

  // For what the report and the status hold too.
  void write_finding(const std::string& text) const { write(of_findings, text); }
};

}  // namespace hexglass
