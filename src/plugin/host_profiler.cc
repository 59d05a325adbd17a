#include "plugin/host_profiler.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/os.h"

namespace hexglass {

struct HostEvent;
struct HostEventList;

namespace {

// What API 25 appends to OrtEpApi.
struct ProfilingApi {
  OrtEpApi earlier;
  void* schema_functions[15];
  OrtStatus* (*create_event)(int category, int32_t process, int32_t thread, const char* name,
                             int64_t start_microseconds, int64_t microseconds, const char* const* keys,
                             const char* const* values, size_t count, HostEvent**);
  void (*release_event)(HostEvent*);
  void* event_readers[5];
  OrtStatus* (*add_events)(HostEventList*, const HostEvent* const*, size_t count);
};

const char* step_name(qnn::Profiled::Step step) {
  switch (step) {
    case qnn::Profiled::Step::compose: return "compose";
    case qnn::Profiled::Step::finalize: return "finalize";
    case qnn::Profiled::Step::load: return "context_load";
    case qnn::Profiled::Step::execute: return "execute";
  }
  return "";
}

}  // namespace

struct HostProfilerCallbacks {
  uint32_t version = kApiWithProfilers;
  void (*release)(HostProfiler*) noexcept = nullptr;
  OrtStatus* (*start)(HostProfiler*, int64_t nanoseconds_since_host_began) noexcept = nullptr;
  void* event_hooks[2] = {};
  OrtStatus* (*end)(HostProfiler*, HostEventList*) noexcept = nullptr;
};

class HostProfiler : HostProfilerCallbacks {
 public:
  explicit HostProfiler(std::shared_ptr<Profiler> source) : source_(std::move(source)) {
    release = [](HostProfiler* self) noexcept {
      if (qnn::backend_is_inherited()) return;
      self->source_->stop_listening(self);
      delete self;
    };
    start = [](HostProfiler* self, int64_t nanoseconds) noexcept {
      return guarded(Log::silent(), [&] { self->listen(std::chrono::nanoseconds(nanoseconds)); });
    };
    end = [](HostProfiler* self, HostEventList* list) noexcept {
      return guarded(Log::silent(), [&] { self->hand_over(list); });
    };
  }

 private:
  struct Entry {
    std::string graph;
    qnn::Profiled step;
    int thread;
  };

  void listen(std::chrono::nanoseconds since_origin) {
    if (qnn::backend_is_inherited()) return;
    origin_ = qnn::Profiled::Clock::now() - since_origin;
    source_->listen(this, [this](const std::string& graph, const qnn::Profiled& step) {
      entries_.push_back({graph, step, os::thread_id()});
    });
  }

  void hand_over(HostEventList* list) {
    if (qnn::backend_is_inherited()) return;
    source_->stop_listening(this);
    for (const Entry& entry : std::exchange(entries_, {})) {
      add(list, entry, fmt::format("QNN {}", step_name(entry.step.step)), entry.step.end - entry.step.start, nullptr);
      add_all(list, entry, entry.step.events);
    }
  }

  // The backend says how long an event took, but not when it began.
  void add_all(HostEventList* list, const Entry& entry, const std::vector<qnn::Event>& events) const {
    for (const qnn::Event& event : events) {
      add(list, entry, event.identifier, std::chrono::microseconds(unit_name(event) == "US" ? event.value : 0), &event);
      add_all(list, entry, event.children);
    }
  }

  void add(HostEventList* list, const Entry& entry, const std::string& name, std::chrono::nanoseconds duration,
           const qnn::Event* event) const {
    constexpr int kKernelCategory = 2;
    constexpr std::chrono::microseconds kTick(1);
    const auto& api = reinterpret_cast<const ProfilingApi&>(Ort::GetEpApi());
    const std::string value = event != nullptr ? fmt::to_string(event->value) : "";
    const std::array keys = {"operation", "graph", "measured_on", "value", "unit"};
    const std::array values = {step_name(entry.step.step), entry.graph.c_str(),
                               qnn::is_simulator() ? "simulator" : "device", value.c_str(),
                               event != nullptr ? unit_name(*event).data() : ""};
    HostEvent* created = nullptr;
    Ort::ThrowOnError(api.create_event(kKernelCategory, os::process_id(), entry.thread, json_safe(name).c_str(),
                                       (entry.step.start - origin_) / kTick, duration / kTick, keys.data(),
                                       values.data(), event != nullptr ? 5 : 3, &created));
    const std::unique_ptr<HostEvent, void (*)(HostEvent*)> owned(created, api.release_event);
    Ort::ThrowOnError(api.add_events(list, &created, 1));
  }

  // ONNX Runtime writes a name into its JSON as it is.
  static std::string json_safe(std::string name) {
    std::ranges::replace_if(
        name, [](unsigned char letter) { return letter < ' ' || letter == '"' || letter == '\\'; }, '_');
    return name;
  }

  std::shared_ptr<Profiler> source_;
  qnn::Profiled::Clock::time_point origin_;
  std::vector<Entry> entries_;
};

HostProfiler* new_host_profiler(std::shared_ptr<Profiler> source) { return new HostProfiler(std::move(source)); }

}  // namespace hexglass
