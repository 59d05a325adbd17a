// The edge between Hexglass and ONNX Runtime: its logger and its way to report errors.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <exception>

#include "base/log.h"

namespace hexglass {

// Use the result only during creation and runs: only then is the logger known to be alive.
Log host_log(const OrtLogger& logger);

// The status that tells the user of a failure. The backend's lines behind it are logged at their own severity. Only a
// BackendError and an InvalidModel may have several lines: in any other, a line break is the users' and is escaped.
OrtStatus* status_of(const std::exception_ptr& failure, const Log& log) noexcept;

// No exception may cross ONNX Runtime's C interface.
template <typename Body>
OrtStatus* guarded(const Log& log, Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return status_of(std::current_exception(), log);
  }
}

}  // namespace hexglass
