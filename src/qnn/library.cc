#include "qnn/library.h"

#include <cstdio>

#include "base/os.h"
#include "base/text.h"

namespace hexglass::qnn {
namespace {

// QAIRT 2.36. Later versions only append to the function table.
constexpr api::Version kOldestCoreApi{2, 27, 0};

}  // namespace

bool is_simulator() { return !os::traits().is_arm_machine; }

const void* Interface::load(const std::filesystem::path& path, const char* entry) {
  const std::lock_guard lock(loading_mutex());
  void* function = os::SharedLibrary(path).symbol(entry);
  if (function == nullptr) fail("'{}' is not a QNN backend: it has no {}", text_of(path), entry);
  path_ = os::module_of(function);
  if (!is_simulator() && os::is_x64_library(path_))
    fail("'{}' is the simulator's, and this machine's NPU needs the library for ARM64", text_of(path_));

  const api::Provider** providers = nullptr;
  uint32_t count = 0;
  const api::Status status = reinterpret_cast<api::GetProviders*>(function)(&providers, &count);
  if (status != 0 || count == 0) fail("'{}' offers no QNN interface (status {})", text_of(path), status);
  return providers[0];
}

Library::Library(const std::filesystem::path& path, bool checks_version)
    : provider_(static_cast<const api::Provider*>(load(path, "QnnInterface_getProviders"))) {
  table_ = api::table_of(*provider_);
  names_errors_ = has(api::kErrorGetMessage);
  if (!takes_htp_settings() && id() != api::BackendId::ir && id() != api::BackendId::cpu) {
    fail("'{}' is the QNN backend {}, and Hexglass does not drive the GPU or a DSP without HTP", text_of(path),
         provider_->name);
  }
  const api::Version version = provider_->core_version;
  if (checks_version && (version.major != kOldestCoreApi.major || version.minor < kOldestCoreApi.minor)) {
    fail("'{}' has QNN API {}.{}, and Hexglass needs {}.{} or a later {}.x", text_of(path), version.major,
         version.minor, kOldestCoreApi.major, kOldestCoreApi.minor, kOldestCoreApi.major);
  }
}

bool Library::is_at_least(uint32_t minor) const {
  constexpr uint32_t kHtpMajor = 5;
  const api::Version version = provider_->backend_version;
  return version.major != kHtpMajor || version.minor >= minor;
}

CallFailed Interface::failure(const char* call_name, const Reply& reply) const {
  std::string result = fmt::format("{} returned {}", call_name, reply.status & 0xFFFF);
  const char* message = nullptr;
  if (names_errors_ && ask(Log::silent(), api::kErrorGetMessage, reply.status, &message).status == 0 &&
      message != nullptr) {
    // Only the symbol: the text after it describes the code, and is seldom the cause.
    const std::string_view text = message;
    result += fmt::format(" ({})", text.substr(0, text.find(':')));
  }
  return {result, reply.lines, static_cast<int>(reply.status & 0xFFFF)};
}

// Lines from before a call say nothing about it.
void Interface::log_strays(const Log& log) {
  const BackendLines strays = take_stray_lines();
  log_collected(log, strays);
  log_outcome(log, strays, Outcome::succeeded);
}

void Interface::finish(const Log& log, Reply& reply) {
  for (BackendLine& line : take_stray_lines()) reply.lines.push_back(std::move(line));
  log_collected(log, reply.lines);
}

void Owned::free_at_exit(const std::shared_ptr<const Owned>& owned) {
  call_at_exit(owned, [free = owned->free_] { free(Log::silent()); });
}

Owned::~Owned() {
  if (!free_ || process_is_exiting() || backend_is_inherited()) return;
  try {
    free_(Log::silent());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Hexglass, while releasing: %s\n", printable_lines(error.what()).c_str());
  }
}

}  // namespace hexglass::qnn
