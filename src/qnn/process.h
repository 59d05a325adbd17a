// All process-wide state, each piece of it forced by QNN's interface. None of it is ever destroyed, because the
// backend may call back while the process exits.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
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

struct NewestDevice {
  std::weak_ptr<const void> handle;
  std::filesystem::path library;
  int soc_model = 0;
};
// Hold the device mutex.
NewestDevice& newest_device();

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

// Holds `handles` until the process next forks while nothing uses the backend. Hold the device mutex.
void keep_until_fork(std::shared_ptr<const void> handles);

// A started backend has threads, and a forked child has none of them: any call there would wait for them for ever. So
// one of these lives for as long as anything may call the backend or hold a lock on the way to it.
class BackendUse {
 public:
  // Fails if the backend is inherited.
  BackendUse();
  BackendUse(const BackendUse&) = delete;
  BackendUse& operator=(const BackendUse&) = delete;
  ~BackendUse();
};

// Whether this process was forked from one that was using the backend. What it inherited can be neither used nor freed,
// and any of its locks may be held by a thread that no longer exists.
bool backend_is_inherited();
// Fails with the cause and the remedy if it is.
void check_backend_is_own();

// Work on a thread of our own. At exit it is asked to stop, and waited for before any statics are destroyed.
class BackgroundWork {
 public:
  BackgroundWork();
  BackgroundWork(const BackgroundWork&) = delete;
  BackgroundWork& operator=(const BackgroundWork&) = delete;
  ~BackgroundWork();

  static bool is_to_stop();
};

// The backend destroys its own statics at exit, and freeing a handle after that crashes. Call this after anything that
// may have made such statics, so that process_is_exiting() turns true before they go.
void watch_for_exit();
bool process_is_exiting();
// If `subject` lives until exit, `last_call` is made once the simulator's other calls have ended. Later ones fail.
void call_at_exit(std::weak_ptr<const void> subject, std::function<void()> last_call);

}  // namespace hexglass::qnn
