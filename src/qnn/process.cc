#include "qnn/process.h"

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <iterator>
#include <map>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/os.h"
#include "base/text.h"
#include "base/waiting.h"

namespace hexglass::qnn {
namespace {

constexpr size_t kMostStrayLines = 1000;
constexpr size_t kLongestLine = 4096;

struct Shared {
  std::mutex stray_mutex;
  std::deque<BackendLine> strays;
  std::mutex device_mutex, loading_mutex, turn_mutex;
  NewestDevice newest_device;
  std::condition_variable turn_ended;
  int chip_in_turn = 0, calls_in_turn = 0;
  std::vector<std::pair<std::weak_ptr<const void>, std::function<void()>>> last_calls;
  std::optional<std::thread::id> last_caller;
  std::map<std::string, int> starts;
  std::vector<std::shared_ptr<const void>> kept;
  std::mutex use_mutex;
  int uses = 0;
  std::mutex work_mutex;
  std::condition_variable work_ended;
  int background_works = 0;
  std::atomic<bool> exiting = false, inherited = false, stops_work = false;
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

void before_fork() {
  Shared& state = shared();
  state.use_mutex.lock();
  // With its last backend the library ends its threads, and the child can then start its own.
  if (state.uses == 0) {
    state.kept.clear();
    state.starts.clear();
  }
  state.stray_mutex.lock();
}

void after_fork() {
  shared().stray_mutex.unlock();
  shared().use_mutex.unlock();
}

void after_fork_in_child() {
  if (shared().uses > 0) shared().inherited = true;
  after_fork();
}

void stop_background_work() {
  Shared& state = shared();
  if (state.inherited) return;
  state.stops_work = true;
  std::unique_lock lock(state.work_mutex);
  wait_for_condition(state.work_ended, lock, [&] { return state.background_works == 0; });
}

void make_last_calls() {
  Shared& state = shared();
  std::unique_lock lock(state.turn_mutex);
  if (state.last_calls.empty()) return;
  const auto calls = std::exchange(state.last_calls, {});
  state.last_caller = std::this_thread::get_id();
  wait_for_condition(state.turn_ended, lock, [&] { return state.calls_in_turn == 0; });
  lock.unlock();
  for (const auto& [subject, call] : calls) {
    try {
      if (!subject.expired()) call();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "Hexglass, at exit: %s\n", printable_lines(error.what()).c_str());
    }
  }
  lock.lock();
  state.last_caller = std::thread::id();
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

NewestDevice& newest_device() { return shared().newest_device; }

int count_start(const std::string& library) { return ++shared().starts[library]; }

std::mutex& loading_mutex() { return shared().loading_mutex; }

ChipTurn::ChipTurn(int soc_model) {
  Shared& state = shared();
  std::unique_lock lock(state.turn_mutex);
  wait_for_condition(state.turn_ended, lock,
                     [&] { return state.calls_in_turn == 0 || state.chip_in_turn == soc_model; });
  if (state.last_caller && state.last_caller != std::this_thread::get_id()) fail("The process is exiting.");
  state.chip_in_turn = soc_model;
  ++state.calls_in_turn;
}

ChipTurn::~ChipTurn() {
  const std::lock_guard lock(shared().turn_mutex);
  if (--shared().calls_in_turn == 0) shared().turn_ended.notify_all();
}

void keep_until_fork(std::shared_ptr<const void> handles) { shared().kept.push_back(std::move(handles)); }

BackendUse::BackendUse() {
  check_backend_is_own();
  static std::once_flag watches_forks;
  std::call_once(watches_forks, os::at_fork, before_fork, after_fork, after_fork_in_child);
  os::before_exit_handlers(stop_background_work);
  const std::lock_guard lock(shared().use_mutex);
  ++shared().uses;
}

BackendUse::~BackendUse() {
  const std::lock_guard lock(shared().use_mutex);
  --shared().uses;
}

bool backend_is_inherited() { return shared().inherited; }

void check_backend_is_own() {
  if (!backend_is_inherited()) return;
  fail(
      "This process was forked while its parent had a session on the NPU. Qualcomm's backend does not survive a fork, "
      "so neither that session nor a new one can use the NPU here. Start processes with 'spawn' or 'forkserver', as in "
      "multiprocessing.get_context('spawn'), or create sessions only after the fork (for gunicorn, without "
      "--preload).");
}

BackgroundWork::BackgroundWork() {
  os::at_exit([](int /*status*/) { stop_background_work(); });
  const std::lock_guard lock(shared().work_mutex);
  ++shared().background_works;
}

BackgroundWork::~BackgroundWork() {
  const std::lock_guard lock(shared().work_mutex);
  --shared().background_works;
  shared().work_ended.notify_all();
}

bool BackgroundWork::is_to_stop() { return shared().stops_work; }

void watch_for_exit() {
  os::at_exit([](int status) {
    stop_background_work();
    shared().exiting = true;
    // The backend's destructors come next, and would crash on joining the threads that the fork left behind.
    if (backend_is_inherited()) os::exit_at_once(status);
    make_last_calls();
  });
}

void call_at_exit(std::weak_ptr<const void> subject, std::function<void()> last_call) {
  const std::lock_guard lock(shared().turn_mutex);
  std::erase_if(shared().last_calls, [](const auto& call) { return call.first.expired(); });
  shared().last_calls.emplace_back(std::move(subject), std::move(last_call));
}

bool process_is_exiting() { return shared().exiting; }

}  // namespace hexglass::qnn
