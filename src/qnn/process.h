// All process-wide state, each piece of it forced by QNN's interface. None of it is ever destroyed, because the
// backend may call back while the process exits.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "qnn/api.h"

namespace hexglass::qnn {

struct BackendLine {
  uint32_t level;
  // May hold newlines.
  std::string text;
};
using BackendLines = std::vector<BackendLine>;

// The callback for every log handle. It has no user pointer, and may come from any thread at any time.
void receive_log_line(const char* format, uint32_t level, uint64_t timestamp, va_list arguments) noexcept;

// While it lives, the lines that the backend logs on this thread go to `lines`.
class LineCapture {
 public:
  explicit LineCapture(BackendLines& lines);
  LineCapture(const LineCapture&) = delete;
  LineCapture& operator=(const LineCapture&) = delete;
  ~LineCapture();
};

// The latest lines that were logged on threads with no capture, such as the backend's own.
BackendLines take_stray_lines();

// The validator answers for the device that was created last in the process. Hold this to create one or to validate.
std::mutex& device_mutex();

// How often this has been called for the library, this call included. Hold the device mutex.
int count_start(const std::string& library);

// Qualcomm's libraries fill in their function tables on first use, without a lock.
std::mutex& loading_mutex();

// The simulator has one on-chip memory, which it sets up anew for each chip. While this lives, calls for other chips
// wait, and those for the same go on side by side.
class ChipTurn {
 public:
  explicit ChipTurn(int soc_model);
  ChipTurn(const ChipTurn&) = delete;
  ChipTurn& operator=(const ChipTurn&) = delete;
  ~ChipTurn();
};

// The backend destroys its own statics at exit, and freeing a handle after that crashes. Call this after anything that
// may have made such statics, so that process_is_exiting() turns true before they go.
void watch_for_exit();
bool process_is_exiting();

}  // namespace hexglass::qnn
