#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/paths.h"
#include "qnn/messages.h"

namespace hexglass::qnn {

// Qualcomm's HTP library for x86-64 is the compiler and a simulator. On an ARM machine it is the NPU's, even for an x64
// process.
bool is_simulator();

// find_library() turns such names into those of this system.
constexpr const char* kHtpLibraryName = "libQnnHtp.so";

// The function table of one of Qualcomm's libraries. Cheap to copy; the library is never unloaded.
class Interface {
 public:
  const std::filesystem::path& path() const { return path_; }

  template <typename... Args>
  bool has(api::Slot<Args...> slot) const {
    return api::function_at(table_, slot) != nullptr;
  }

  // From now on, calls through this copy take turns with those for other chips.
  void simulate(int soc_model) { simulated_chip_ = soc_model; }
  std::optional<ChipTurn> take_turn() const {
    return simulated_chip_ ? std::optional<ChipTurn>(std::in_place, *simulated_chip_) : std::nullopt;
  }

  struct Reply {
    api::Status status;
    BackendLines lines;
  };

  // Every QNN call goes through here. The caller passes the reply's lines to log_outcome.
  template <typename... Args>
  Reply ask(const Log& log, api::Slot<Args...> slot, std::type_identity_t<Args>... args) const {
    const auto function = api::function_at(table_, slot);
    if (function == nullptr) fail("'{}' does not implement {}, which a newer release may", text_of(path_), slot.name);
    log_strays(log);
    Reply reply;
    {
      const std::optional<ChipTurn> turn = take_turn();
      const LineCapture capture(reply.lines);
      reply.status = function(args...);
    }
    finish(log, reply);
    return reply;
  }

  // A call that must succeed: throws CallFailed otherwise.
  template <typename... Args>
  void call(const Log& log, api::Slot<Args...> slot, std::type_identity_t<Args>... args) const {
    const Reply reply = ask(log, slot, args...);
    if (reply.status != 0) throw failure(slot.name, reply);
    log_outcome(log, reply.lines, Outcome::succeeded);
  }

  CallFailed failure(const char* call_name, const Reply& reply) const;

 protected:
  // The first provider that the library's function `entry` lists.
  const void* load(const std::filesystem::path& path, const char* entry);

  api::Table table_;
  bool names_errors_ = false;

 private:
  static void log_strays(const Log& log);
  static void finish(const Log& log, Reply& reply);

  std::filesystem::path path_;
  std::optional<int> simulated_chip_;
};

// A backend library.
class Library : public Interface {
 public:
  // Fails unless the file is a backend that Hexglass drives, in a version whose interface we know.
  explicit Library(const std::filesystem::path& path, bool checks_version = true);

  api::BackendId id() const { return provider_->backend_id; }
  // Saver records whatever it is given.
  bool takes_htp_settings() const { return id() == api::BackendId::htp || id() == api::BackendId::saver; }
  const api::Provider& provider() const { return *provider_; }
  // Whether this is the backend of QAIRT 2.`minor` or later.
  bool is_at_least(uint32_t minor) const;

 private:
  const api::Provider* provider_ = nullptr;
};

// Owns a QNN handle. Freeing it uses no logger of the host, which may be gone by then; a failure goes to stderr.
class Owned {
 public:
  Owned() = default;

  // Further arguments of `free` are null.
  template <typename... Rest>
  Owned(const Interface& library, api::Slot<api::Handle, Rest...> free, api::Handle handle)
      : handle_(handle), free_([=](const Log& log) { library.call(log, free, handle, Rest{}...); }) {}

  Owned(api::Handle handle, std::function<void(const Log&)> free) : handle_(handle), free_(std::move(free)) {}

  Owned(Owned&& other) noexcept { swap(other); }
  Owned& operator=(Owned&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Owned();

  api::Handle get() const { return handle_; }
  // Has the handle freed at exit, if `owned` lives until then.
  static void free_at_exit(const std::shared_ptr<const Owned>& owned);

 private:
  void swap(Owned& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(free_, other.free_);
  }

  api::Handle handle_ = nullptr;
  std::function<void(const Log&)> free_;
};

}  // namespace hexglass::qnn
