#include "qnn/process.h"

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <iterator>
#include <map>

#include "base/text.h"

namespace hexglass::qnn {
namespace {

constexpr size_t kMostStrayLines = 1000;
constexpr size_t kLongestLine = 4096;

struct Shared {
  std::mutex stray_mutex;
  std::deque<BackendLine> strays;
  std::mutex device_mutex, loading_mutex, turn_mutex;
  std::condition_variable turn_ended;
  int chip_in_turn = 0, calls_in_turn = 0;
  std::map<std::string, int> starts;
  std::atomic<bool> exiting = false;
};

Shared& shared() {
  static Shared& state = *new Shared;
  return state;
}

thread_local BackendLines* captured_lines = nullptr;

void keep(BackendLine line) {
  if (captured_lines != nullptr) return captured_lines->push_back(std::move(line));
  const std::lock_guard lock(shared().stray_mutex);
  if (shared().strays.size() == kMostStrayLines) shared().strays.pop_front();
  shared().strays.push_back(std::move(line));
}

}  // namespace

void receive_log_line(const char* format, uint32_t level, uint64_t /*timestamp*/, va_list arguments) noexcept {
  char text[kLongestLine];
  if (format == nullptr || std::vsnprintf(text, sizeof text, format, arguments) < 0) return;
  try {
    keep({level, std::string(trimmed(text))});
  } catch (...) {
    // Out of memory. Losing the line is better than unwinding through the backend.
    return;
  }
}

LineCapture::LineCapture(BackendLines& lines) { captured_lines = &lines; }

LineCapture::~LineCapture() { captured_lines = nullptr; }

BackendLines take_stray_lines() {
  const std::lock_guard lock(shared().stray_mutex);
  BackendLines lines(std::make_move_iterator(shared().strays.begin()), std::make_move_iterator(shared().strays.end()));
  shared().strays.clear();
  return lines;
}

std::mutex& device_mutex() { return shared().device_mutex; }

int count_start(const std::string& library) { return ++shared().starts[library]; }

std::mutex& loading_mutex() { return shared().loading_mutex; }

ChipTurn::ChipTurn(int soc_model) {
  Shared& state = shared();
  std::unique_lock lock(state.turn_mutex);
  state.turn_ended.wait(lock, [&] { return state.calls_in_turn == 0 || state.chip_in_turn == soc_model; });
  state.chip_in_turn = soc_model;
  ++state.calls_in_turn;
}

ChipTurn::~ChipTurn() {
  const std::lock_guard lock(shared().turn_mutex);
  if (--shared().calls_in_turn == 0) shared().turn_ended.notify_all();
}

void watch_for_exit() {
  std::atexit([] { shared().exiting = true; });
}

bool process_is_exiting() { return shared().exiting; }

}  // namespace hexglass::qnn
