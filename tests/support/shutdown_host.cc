// An application that ends its sessions in one of many ways, always logging at VERBOSE:
//   shutdown_host SCENARIO LIBONNXRUNTIME PLUGIN BACKEND MODEL
// MODEL negates a float[4] or float[n] called "x" into "y". For the scenarios with a repair, it does so by way of
// x * x / x. It prints "done" if all went as it should.
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

namespace {

constexpr const char* kProvider = "QNNExecutionProvider";

struct Paths {
  const char *plugin, *backend, *model;
} paths;

void expect(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(std::string("expected that ") + what);
}

// Lives on the heap and dies right after its session, so that a late message is a use after free.
struct Listener {
  std::atomic<int> from_plugin = 0;

  static void receive(void* self, OrtLoggingLevel, const char*, const char*, const char* location, const char*) {
    if (std::strstr(location, "Hexglass") != nullptr) ++static_cast<Listener*>(self)->from_plugin;
  }
};

void discard(void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {}

Ort::Env make_env() {
  Ort::Env env(ORT_LOGGING_LEVEL_VERBOSE, "host");
  env.RegisterExecutionProviderLibrary(kProvider, paths.plugin);
  return env;
}

struct Numbers {
  float scale = 1, tolerance = 0;
};
constexpr Numbers kRounded{1, 0.01F}, kOverflowing{1000, 10};

void run(Ort::Session& session, int64_t size = 4, Numbers numbers = {}) {
  std::array<float, 4> x = {1, -2, 3, -4};
  for (float& value : x) value *= numbers.scale;
  const Ort::Value input = Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                                                    x.data(), size, &size, 1);
  const char *input_name = "x", *output_name = "y";
  const std::vector<Ort::Value> outputs = session.Run({}, &input_name, &input, 1, &output_name, 1);
  for (int i = 0; i < size; ++i)
    expect(std::abs(outputs[0].GetTensorData<float>()[i] + x[i]) <= numbers.tolerance, "the result is right");
}

struct Setup {
  OrtLoggingFunction log_function = nullptr;
  void* log_state = nullptr;
  std::unordered_map<std::string, std::string> options;
  bool allows_fallback = false;
  Numbers numbers;
};

// A session that has run once, on the NPU.
Ort::Session open(Ort::Env& env, Setup setup = {}) {
  Ort::SessionOptions options;
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_VERBOSE).SetIntraOpNumThreads(1);
  options.AddConfigEntry("session.disable_cpu_ep_fallback", setup.allows_fallback ? "0" : "1");
  if (setup.log_function != nullptr)
    Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options, setup.log_function, setup.log_state));
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices, [](const Ort::ConstEpDevice& device) { return std::strcmp(device.EpName(), kProvider) != 0; });
  setup.options["backend_path"] = paths.backend;
  options.AppendExecutionProvider_V2(env, devices, setup.options);
  Ort::Session session(env, paths.model, options);
  run(session, 4, setup.numbers);
  return session;
}

// A session whose repair has just begun the first of its compiles.
Ort::Session open_under_repair(Ort::Env& env, Listener* listener = nullptr) {
  const std::string gate = std::string(paths.model) + ".gate";
  setenv("SHIM_GATE", gate.c_str(), 1);
  Ort::Session session = open(env, {.log_function = listener != nullptr ? Listener::receive : nullptr,
                                    .log_state = listener,
                                    .allows_fallback = true,
                                    .numbers = kRounded});
  std::ofstream(gate).close();
  run(session, 4, kOverflowing);
  while (std::filesystem::is_empty(gate)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::filesystem::remove(gate);
  return session;
}

void two_sessions(bool first_ends_first) {
  Ort::Env env = make_env();
  std::optional<Ort::Session> first = open(env), second = open(env, {.options = {{"soc_model", "SM8750"}}});
  (first_ends_first ? first : second).reset();
  run(first_ends_first ? *second : *first);
}

void listened_session(Ort::Env& env, const char* backend_log) {
  const auto listener = std::make_unique<Listener>();
  std::optional<Ort::Session> session = open(env, {Listener::receive, listener.get(), {{"backend_log", backend_log}}});
  expect(listener->from_plugin.exchange(0) > 0, "the logging function hears from the plugin");
  session.reset();
  expect(listener->from_plugin == 0, "teardown uses no logger");
}

void failed_creation(Ort::Env& env, const Setup& setup) {
  try {
    open(env, setup);
  } catch (const Ort::Exception& error) {
    std::printf("refused: %s\n", error.what());
    return;
  }
  expect(false, "creation fails");
}

void pause_for_chatter() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

// The session is destroyed at exit, after the statics of the backend, which was loaded later.
struct Application {
  std::optional<Ort::Env> env;
  std::optional<Ort::Session> session;

  void start() {
    env = make_env();
    session = open(*env);
  }
};

std::map<std::string, std::function<void()>> scenarios() {
  return {
      {"first_ends_first", [] { two_sessions(true); }},
      {"last_ends_first", [] { two_sessions(false); }},
      {"empty_logging_function",
       [] {
         Ort::Env env = make_env();
         open(env, {.log_function = discard});
         open(env, {.log_function = discard, .options = {{"backend_log", "raw"}}});
       }},
      {"logging_function",
       [] {
         Ort::Env env = make_env();
         listened_session(env, "auto");
         listened_session(env, "raw");
       }},
      {"exit_with_session_alive",
       [] {
         static auto* application = new Application;
         application->start();
       }},
      {"session_destroyed_during_exit",
       [] {
         // Were it first used later, ONNX Runtime's own state would be gone before the session.
         { Ort::Env env(ORT_LOGGING_LEVEL_VERBOSE, "host"); }
         static Application application;
         application.start();
       }},
      {"register_again",
       [] {
         Ort::Env env = make_env();
         for (int round = 0; round < 2; ++round) {
           listened_session(env, "auto");
           env.UnregisterExecutionProviderLibrary(kProvider);
           env.RegisterExecutionProviderLibrary(kProvider, paths.plugin);
         }
       }},
      {"unregister_with_session_alive",
       [] {
         Ort::Env env = make_env();
         Ort::Session session = open(env);
         env.UnregisterExecutionProviderLibrary(kProvider);
         run(session);
       }},
      {"threads_bring_shapes",
       [] {
         Ort::Env env = make_env();
         Ort::Session session = open(env, {.options = {{"max_shapes", "3"}}, .allows_fallback = true});
         std::vector<std::jthread> threads;
         for (int thread = 0; thread < 6; ++thread) threads.emplace_back([&, thread] { run(session, 1 + thread % 4); });
       }},
      {"threads_share_a_session",
       [] {
         Ort::Env env = make_env();
         Ort::Session session = open(env);
         std::vector<std::jthread> threads;
         for (int thread = 0; thread < 8; ++thread) threads.emplace_back([&] { run(session); });
       }},
      {"threads_run_during_rebuilds",
       [] {
         Ort::Env env = make_env();
         Ort::Session session = open(env);
         std::vector<std::jthread> threads;
         for (int thread = 0; thread < 8; ++thread) {
           threads.emplace_back([&](const std::stop_token& stop) {
             while (!stop.stop_requested()) run(session);
           });
         }
         for (auto [key, value] : {std::pair("ep.dynamic.disable_rewrites", "all"),
                                   {"ep.dynamic.variants", "cpu"},
                                   {"ep.dynamic.disable_rewrites", ""},
                                   {"ep.dynamic.variants", "drop"}}) {
           session.SetEpDynamicOptions(&key, &value, 1);
           run(session);
         }
       }},
      {"session_ends_during_repair",
       [] {
         Ort::Env env = make_env();
         open_under_repair(env, std::make_unique<Listener>().get());
       }},
      {"exit_during_repair",
       [] {
         static auto* application = new Application;
         application->session = open_under_repair(application->env.emplace(make_env()));
       }},
      {"threads_run_during_repair",
       [] {
         Ort::Env env = make_env();
         Ort::Session session = open_under_repair(env);
         std::vector<std::jthread> threads;
         for (int thread = 0; thread < 3; ++thread) {
           threads.emplace_back([&](const std::stop_token& stop) {
             for (; !stop.stop_requested(); pause_for_chatter()) run(session, 4, kOverflowing);
           });
         }
         const char *key = "ep.dynamic.repairs", *value = "wait";
         session.SetEpDynamicOptions(&key, &value, 1);
         run(session, 4, kOverflowing);
       }},
      {"threads_open_sessions",
       [] {
         Ort::Env env = make_env();
         std::vector<std::jthread> threads;
         for (const char* chip : {"30", "36", "42", "43", "57", "60", "69", "87"})
           threads.emplace_back([&env, chip] { open(env, {.options = {{"soc_model", chip}}}); });
       }},
      {"new_shape_after_unregistering",
       [] {
         Ort::Env env = make_env();
         Ort::Session session = open(env, {.allows_fallback = true});
         env.UnregisterExecutionProviderLibrary(kProvider);
         run(session, 3);
         env.RegisterExecutionProviderLibrary(kProvider, paths.plugin);
         run(session, 2);
       }},
      {"failed_creation",
       [] {
         Ort::Env env = make_env();
         failed_creation(env, {.log_function = discard, .options = {{"soc_modle", "60"}}});
         failed_creation(env, {.options = {{"vtcm_mb", "99"}}});
         for (const char* call : {"QnnDevice_create", "QnnGraph_create", "QnnGraph_finalize"}) {
           setenv("SHIM_FAIL", call, 1);
           failed_creation(env, {.log_function = discard});
         }
         unsetenv("SHIM_FAIL");
         open(env);
       }},
      {"backend_thread_logs",
       [] {
         setenv("SHIM_CHATTER", "1", 1);
         {
           Ort::Env env = make_env();
           listened_session(env, "raw");
           pause_for_chatter();
           listened_session(env, "auto");
           env.UnregisterExecutionProviderLibrary(kProvider);
           pause_for_chatter();
         }
         pause_for_chatter();
       }},
  };
}

}  // namespace

int main(int argc, char** argv) try {
  expect(argc == 6, "there are five arguments");
  void* runtime = dlopen(argv[2], RTLD_NOW);
  expect(runtime != nullptr, "ONNX Runtime loads");
  Ort::InitApi(reinterpret_cast<const OrtApiBase* (*)()>(dlsym(runtime, "OrtGetApiBase"))()->GetApi(ORT_API_VERSION));
  paths = {argv[3], argv[4], argv[5]};
  scenarios().at(argv[1])();
  std::puts("done");
  return 0;
} catch (const std::exception& error) {
  std::printf("failed: %s\n", error.what());
  return 1;
}
