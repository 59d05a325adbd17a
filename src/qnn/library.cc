#include "qnn/library.h"

#include <cstdio>

#include "base/os.h"

namespace hexglass::qnn {
namespace {

// QAIRT 2.36. Later versions only append to the function table.
constexpr api::Version kOldestCoreApi{2, 27, 0};

}  // namespace

Library::Library(const std::filesystem::path& path) {
  const os::SharedLibrary library(path);
  void* entry = library.symbol("QnnInterface_getProviders");
  if (entry == nullptr) fail("'{}' is not a QNN backend: it has no QnnInterface_getProviders", path.string());
  path_ = os::module_of(entry);

  const api::Provider** providers = nullptr;
  uint32_t count = 0;
  const api::Status status = reinterpret_cast<api::GetProviders*>(entry)(&providers, &count);
  if (status != 0 || count == 0) fail("'{}' offers no QNN interface (status {})", path.string(), status);
  provider_ = providers[0];
  if (provider_->backend_id != api::kHtpBackendId) {
    fail("'{}' is the QNN backend {}, and Hexglass drives only HTP ({})", path.string(), provider_->name,
         kHtpLibraryName);
  }
  const api::Version version = provider_->core_version;
  if (version.major != kOldestCoreApi.major || version.minor < kOldestCoreApi.minor) {
    fail("'{}' has QNN API {}.{}, and Hexglass needs {}.{} or a later {}.x", path.string(), version.major,
         version.minor, kOldestCoreApi.major, kOldestCoreApi.minor, kOldestCoreApi.major);
  }
}

CallFailed Library::failure(const char* call_name, const Reply& reply) const {
  std::string result = fmt::format("{} returned {}", call_name, reply.status & 0xFFFF);
  const char* message = nullptr;
  const bool can_name = api::function_at(*provider_, api::kErrorGetMessage) != nullptr;
  if (can_name && ask(Log::silent(), api::kErrorGetMessage, reply.status, &message).status == 0 && message != nullptr) {
    // Only the symbol: the text after it describes the code, and is seldom the cause.
    const std::string_view text = message;
    result += fmt::format(" ({})", text.substr(0, text.find(':')));
  }
  return {result, reply.lines};
}

// Lines from before a call say nothing about it.
void Library::log_strays(const Log& log) {
  const BackendLines strays = take_stray_lines();
  log_collected(log, strays);
  log_outcome(log, strays, Outcome::succeeded);
}

void Library::finish(const Log& log, Reply& reply) {
  for (BackendLine& line : take_stray_lines()) reply.lines.push_back(std::move(line));
  log_collected(log, reply.lines);
}

Owned::~Owned() {
  if (!free_ || process_is_exiting()) return;
  try {
    free_(Log::silent());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Hexglass, while releasing: %s\n", error.what());
  }
}

}  // namespace hexglass::qnn
