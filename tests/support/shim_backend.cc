// A backend that passes every call to the real one, and adds the faults that the simulator cannot produce.
// Environment variables steer it, and are read at each call:
//   SHIM_BACKEND   the real library
//   SHIM_LOG_IN    a call, such as QnnGraph_finalize, that logs one line at each level
//   SHIM_FAIL      a call that returns 1003; only one that frees does its work first
//   SHIM_REFUSE    a call that returns 3110, as the validator does for an op that it does not take
//   SHIM_RESETS    this many runs in a row return 1007, as when the NPU is reset
//   SHIM_FAIL_OP   finalize fails for a graph that holds an op of this type
//   SHIM_MOST_OPS  finalize fails for a graph with more ops than this
//   SHIM_ABORT_OP  the process aborts when a graph that holds an op of this type is finalized
//   SHIM_HANG_OP   a run never ends if the graph that this thread built last holds an op of this type
//   SHIM_GATE      a file; while it exists, finalize adds a line to it and waits
//   SHIM_SPOIL     a run of a graph with several outputs gives zeros for the last
//   SHIM_CHATTER   a thread logs from the first log handle on, until the process ends
//   SHIM_API_MAJOR the core API version to claim
//   SHIM_SPOIL_OP  an op of this type reaches the validator without its inputs
//   SHIM_TRACE     a file, which gets a line for every call; see call_trace.h
//   SHIM_DEVICE    a file; the calls that need a device are played by fake_device.h, and recorded there
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "call_trace.h"
#include "fake_device.h"

namespace {

using namespace hexglass::qnn::api;

constexpr Status kOutOfMemory = 1002, kSystemError = 1003, kInvalidOp = 3110;

const Provider* real = nullptr;
std::atomic<LogCallback*> callback = nullptr;
std::atomic<int> live_handles = 0, resets = 0;
thread_local std::vector<std::string> op_types;

struct {
  Provider provider;
  std::array<void*, 72> functions;
} shim;

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool holds_op(const char* setting_name) { return std::ranges::count(op_types, setting(setting_name)) > 0; }

void say(uint32_t level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (LogCallback* log = callback) log(format, level, 0, arguments);
  va_end(arguments);
}

template <const auto& kSlot, typename... Args>
Status forward(Args... args) {
  if (setting("SHIM_LOG_IN") == kSlot.name) {
    for (const uint32_t level : {1, 2, 3, 4, 5, 9}) say(level, "shim line at level %u", level);
  }
  const std::string_view name = kSlot.name;
  const bool fails = setting("SHIM_FAIL") == name, frees = name.ends_with("_free");
  if (fails && !frees) return kSystemError;
  if (setting("SHIM_REFUSE") == name) return kInvalidOp;
  const Status status = function_at(table_of(*real), kSlot)(args...);
  const bool creates = (name.ends_with("_create") && name != "QnnGraph_create") || name.ends_with("FromBinary");
  if (status == 0) live_handles += creates ? 1 : frees ? -1 : 0;
  return fails ? kSystemError : status;
}

template <typename... Args>
void install(Slot<Args...> slot, Status (*function)(Args...)) {
  shim.functions.at(slot.index) = reinterpret_cast<void*>(function);
}

template <const auto&... kSlots>
void install_forwards() {
  const auto install_one = []<const auto & kSlot, typename... Args>(Slot<Args...> slot) {
    install(slot, forward<kSlot, Args...>);
  };
  (install_one.template operator()<kSlots>(kSlots), ...);
}

Status create_log(LogCallback* receiver, uint32_t level, Handle* log) {
  const bool is_first = callback.exchange(receiver) == nullptr;
  if (is_first && !setting("SHIM_CHATTER").empty()) {
    std::thread([] {
      for (uint32_t count = 0;; ++count) {
        say(1 + count % 5, "shim chatter %u", count);
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    }).detach();
  }
  return forward<kLogCreate>(receiver, level, log);
}

Status create_graph(Handle context, const char* name, ConfigList configs, Handle* graph) {
  op_types.clear();
  say(kLogInfo, "shim graph created");
  for (ConfigList config = configs; config != nullptr && *config != nullptr; ++config) {
    const auto& htp = *static_cast<const HtpGraphConfig*>((*config)->custom);
    if (htp.option == HtpGraphConfig::finalize_setting) {
      say(kLogInfo, "shim graph option %u = %s", htp.option, htp.key);
      continue;
    }
    say(kLogInfo, "shim graph option %u = %u, %d", htp.option, htp.numbers.number,
        static_cast<int>(htp.numbers.amount));
  }
  return forward<kGraphCreate>(context, name, configs, graph);
}

Status validate(Handle backend, OpConfig op) {
  if (setting("SHIM_SPOIL_OP") == op.type) op.input_count = 0;
  return forward<kBackendValidateOpConfig>(backend, op);
}

Status add_node(Handle graph, OpConfig op) {
  op_types.emplace_back(op.type);
  return forward<kGraphAddNode>(graph, op);
}

Status finalize(Handle graph, Handle profile, Handle signal) {
  if (holds_op("SHIM_ABORT_OP")) std::abort();
  const std::string gate = setting("SHIM_GATE");
  if (std::ifstream(gate)) std::ofstream(gate, std::ios::app) << "waiting\n";
  while (std::ifstream(gate)) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  const Status status = forward<kGraphFinalize>(graph, profile, signal);
  const std::string most = setting("SHIM_MOST_OPS");
  if (holds_op("SHIM_FAIL_OP") || (!most.empty() && op_types.size() > std::stoul(most))) {
    say(kLogError, "shim cannot schedule this graph");
    return kOutOfMemory;
  }
  return status;
}

Status execute(Handle graph, const Tensor* inputs, uint32_t input_count, Tensor* outputs, uint32_t output_count,
               Handle profile, Handle signal) {
  constexpr Status kReset = 1007;
  if (const std::string most = setting("SHIM_RESETS"); !most.empty() && resets++ < std::stoi(most)) return kReset;
  resets = 0;
  while (holds_op("SHIM_HANG_OP")) std::this_thread::sleep_for(std::chrono::seconds(1));
  const Status status = forward<kGraphExecute>(graph, inputs, input_count, outputs, output_count, profile, signal);
  const Tensor& last = outputs[output_count - 1];
  if (!setting("SHIM_SPOIL").empty() && output_count > 1) std::memset(const_cast<void*>(last.data), 0, last.data_size);
  return status;
}

void load() {
  const hexglass::os::SharedLibrary library(setting("SHIM_BACKEND"));
  const Provider** providers = nullptr;
  uint32_t count = 0;
  reinterpret_cast<GetProviders*>(library.symbol("QnnInterface_getProviders"))(&providers, &count);
  real = providers[0];
  shim.provider = *real;
  const size_t slots = real->core_version.minor < kContextAddToDlc.since_minor ? 68 : shim.functions.size();
  std::copy_n(reinterpret_cast<void* const*>(real + 1), slots, shim.functions.begin());
  install_forwards<kBackendCreate, kBackendFree, kContextCreate, kContextGetBinary, kContextFree,
                   kTensorCreateGraphTensor, kLogFree, kDeviceCreate, kDeviceFree, kBackendGetBuildId,
                   kContextGetBinarySize, kContextCreateFromBinary, kGraphRetrieve, kProfileCreate, kProfileGetEvents,
                   kProfileGetSubEvents, kProfileGetEventData, kProfileGetExtendedEventData, kProfileFree>();
  install(kLogCreate, create_log);
  install(kGraphCreate, create_graph);
  install(kGraphAddNode, add_node);
  install(kGraphFinalize, finalize);
  install(kGraphExecute, execute);
  install(kBackendValidateOpConfig, validate);
  fake_device::play(shim.functions);
  if (!setting("SHIM_TRACE").empty()) call_trace::watch(shim.functions);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int shim_live_handles() { return live_handles; }

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] Status QnnInterface_getProviders(const Provider*** providers,
                                                                           uint32_t* count) {
  static std::once_flag loaded;
  std::call_once(loaded, load);
  const std::string major = setting("SHIM_API_MAJOR");
  shim.provider.core_version.major = major.empty() ? real->core_version.major : std::stoul(major);
  static const Provider* list = &shim.provider;
  *providers = &list;
  *count = 1;
  return 0;
}
