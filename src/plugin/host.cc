#include "plugin/host.h"

#include "base/text.h"
#include "plugin/usage.h"
#include "qnn/messages.h"

namespace hexglass {

Log host_log(const OrtLogger& logger) {
  const Ort::Logger host(&logger);
  const auto write = [host](Severity severity, const std::string& text) {
    // There is nowhere to report that logging failed.
    (void)host.LogMessage(static_cast<OrtLoggingLevel>(severity), ORT_TSTR("hexglass"), 0, "Hexglass",
                          printable_lines(text).c_str());
  };
  return {write, static_cast<Severity>(host.GetLoggingSeverityLevel())};
}

OrtStatus* status_of(const std::exception_ptr& failure, const Log& log) noexcept {
  // ORT_FAIL, because on ORT_EP_FAIL Python's InferenceSession moves to the CPU for good.
  const auto status = [](const std::string& text, OrtErrorCode code = ORT_FAIL) {
    return Ort::GetApi().CreateStatus(code, text.c_str());
  };
  try {
    try {
      std::rethrow_exception(failure);
    } catch (const qnn::BackendError& error) {
      qnn::log_outcome(log, error.lines(), qnn::Outcome::surfaced);
      throw;
    }
  } catch (const std::bad_alloc&) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, "Hexglass ran out of memory.");
  } catch (const InvalidModel& error) {
    return status(printable_lines(error.what()), ORT_INVALID_GRAPH);
  } catch (const qnn::NpuWasReset& error) {
    // ORT_DEVICE_RESET, which our older headers lack.
    constexpr uint32_t kDeviceReset = 15, kFirstApiWithIt = 28;
    return status(printable_lines(error.what()),
                  usage().host_api_version >= kFirstApiWithIt ? static_cast<OrtErrorCode>(kDeviceReset) : ORT_FAIL);
  } catch (const qnn::BackendError& error) {
    return status(printable_lines(error.what()));
  } catch (const std::invalid_argument& error) {
    return status(printable(error.what()), ORT_INVALID_ARGUMENT);
  } catch (const std::exception& error) {
    return status(printable(error.what()));
  } catch (...) {
    return status("Hexglass was stopped by an exception from Qualcomm's library.");
  }
}

}  // namespace hexglass
