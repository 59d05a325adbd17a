#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/os.h"
#include "base/parse.h"

namespace hexglass::os {
namespace {

[[noreturn]] void cannot_write(const std::filesystem::path& path, int cause) {
  fail("cannot write '{}': {}", text_of(path), std::generic_category().message(cause));
}

std::optional<int> descriptor_named(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::equivalent(path.parent_path(), "/proc/self/fd", error)) return std::nullopt;
  return whole_number(text_of(path.filename()));
}

// Gives the cause of a failure, or 0.
int write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(descriptor, text.data(), text.size());
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) text.remove_prefix(count);
  }
  return 0;
}

void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) {
  struct stat old {};
  if (stat(from.c_str(), &old) != 0) return;
  // Only root may give a file away, but anyone may choose among their own groups.
  const bool keeps_group = chown(to.c_str(), old.st_uid, old.st_gid) == 0 || chown(to.c_str(), -1, old.st_gid) == 0;
  chmod(to.c_str(), old.st_mode & (keeps_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

const Traits& traits() {
  constexpr bool kIsArm = std::string_view(HEXGLASS_PROCESSOR) == "aarch64";
  static constexpr Traits kTraits{.is_arm_machine = kIsArm,
                                  .library_prefix = "lib",
                                  .library_extension = ".so",
                                  .sdk_folder = kIsArm ? "aarch64-oe-linux-gcc11.2" : "x86_64-linux-clang",
                                  .has_dsp_path = true};
  return kTraits;
}

SharedLibrary::SharedLibrary(const std::filesystem::path& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail("{}", dlerror());
}

void* SharedLibrary::symbol(const char* name) const { return dlsym(handle_, name); }

SharedLibrary sqlite_library() { return SharedLibrary("libsqlite3.so.0"); }

std::filesystem::path rpc_library_path() { return "libcdsprpc.so"; }

bool is_x64_library(const std::filesystem::path& /*path*/) { return !traits().is_arm_machine; }

std::string narrow_path(const std::filesystem::path& path) { return path.native(); }

std::filesystem::path module_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::map<std::string, std::string> environment_with_prefix(std::string_view prefix) {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (!text.starts_with(prefix) || equals >= text.size() - 1) continue;
    variables.emplace(text.substr(prefix.size(), equals - prefix.size()), text.substr(equals + 1));
  }
  return variables;
}

void set_environment(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

int process_id() { return getpid(); }

int thread_id() { return gettid(); }

DspDevice dsp_device(const std::filesystem::path& devices) {
  DspDevice found{
      DspDevice::Access::missing,
      fmt::format("there is no {}, and Qualcomm's ARM64 library needs a real DSP", text_of(devices / "fastrpc-cdsp"))};
  for (const char* name :
       {"fastrpc-cdsp", "fastrpc-cdsp-secure", "fastrpc-cdsp1", "fastrpc-cdsp1-secure", "adsprpc-smd"}) {
    const std::string path = text_of(devices / name);
    if (access(path.c_str(), R_OK) == 0) return {DspDevice::Access::usable, path + " may be opened"};
    struct stat status {};
    if (found.access == DspDevice::Access::missing && stat(path.c_str(), &status) == 0)
      found = {DspDevice::Access::forbidden,
               fmt::format("this user may not open {}; join its group, {}", path, status.st_gid)};
  }
  return found;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

void before_exit_handlers(void (*handler)()) {
  struct Hook {
    void (*handler)();
    ~Hook() { handler(); }
  };
  if (thread_id() != process_id()) return;
  thread_local const Hook kHook{handler};
}

void at_exit(void (*handler)(int status)) {
  on_exit([](int status, void* function) { reinterpret_cast<decltype(handler)>(function)(status); },
          reinterpret_cast<void*>(handler));
}

void exit_at_once(int status) {
  std::fflush(nullptr);
  _exit(status);
}

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) { pthread_atfork(before, in_parent, in_child); }

std::filesystem::path expand_home(std::string_view path) {
  if (!path.starts_with('~')) return path;
  const size_t slash = std::min(path.find('/'), path.size());
  const std::string user(path.substr(1, slash - 1)), rest(path.substr(slash));
  if (const std::optional<std::string> home = environment("HOME"); home && user.empty()) return *home + rest;
  passwd entry{}, *found = nullptr;
  std::vector<char> texts(1 << 14);
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, texts.data(), texts.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, texts.data(), texts.size(), &found);
  }
  return found != nullptr ? found->pw_dir + rest : std::string(path);
}

bool is_reserved_name(std::string_view /*name*/) { return false; }

FolderLock::FolderLock(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  handle_ = error ? -1 : open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (handle_ < 0)
    fail("cannot use the folder '{}': {}", text_of(folder),
         error ? error.message() : std::generic_category().message(errno));
  // Some network file systems have no locks, and one writer there needs none.
  while (flock(static_cast<int>(handle_), LOCK_EX) != 0 && errno == EINTR) {
  }
}

FolderLock::~FolderLock() {
  // Closing alone would leave the lock to a child that was forked meanwhile.
  flock(static_cast<int>(handle_), LOCK_UN);
  close(static_cast<int>(handle_));
}

std::filesystem::path link_target(const std::filesystem::path& path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path target = std::filesystem::absolute(path);
  std::error_code error;
  for (int links = 0; std::filesystem::is_symlink(target, error) && !descriptor_named(target); ++links) {
    if (links == kMostLinks) cannot_write(path, ELOOP);
    target = target.parent_path() / std::filesystem::read_symlink(target);
  }
  return target;
}

bool is_stream(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_other(path, error) || descriptor_named(link_target(path));
}

void check_writable(const std::filesystem::path& path, bool is_in_place) {
  if (is_stream(path)) return;
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) cannot_write(path, EISDIR);
    // Root has access to any file, but the owner's wish still counts.
    if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 || access(path.c_str(), W_OK) != 0)
      fail("cannot write '{}': it is read-only", text_of(path));
    if (is_in_place) return;
  } else if (errno != ENOENT) {
    cannot_write(path, errno);
  }
  for (auto folder = link_target(path).parent_path(); access(folder.c_str(), W_OK | X_OK) != 0;) {
    if (errno != ENOENT) cannot_write(path, errno);
    folder = folder.parent_path();
  }
}

Appender::Appender(std::filesystem::path path, bool waits) : path_(std::move(path)) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
  // A file that is opened anew has a position of its own, and the descriptor's later output would overwrite ours.
  const std::optional<int> own = descriptor_named(link_target(path_));
  handle_ = own ? fcntl(*own, F_DUPFD_CLOEXEC, 0) : open(path_.c_str(), kFlags | (waits ? 0 : O_NONBLOCK), DEFFILEMODE);
  if (handle_ < 0 && (waits || errno != ENXIO)) cannot_write(path_, errno);
  if (handle_ >= 0 && !own) fcntl(static_cast<int>(handle_), F_SETFL, O_APPEND);
}

Appender::~Appender() {
  if (handle_ >= 0) close(static_cast<int>(handle_));
}

void Appender::write(std::string_view text) const {
  if (const int cause = handle_ < 0 ? 0 : write_all(static_cast<int>(handle_), text)) cannot_write(path_, cause);
}

void Draft::write(const std::vector<std::string_view>& pieces) const {
  // The file that it replaces may be private.
  const mode_t mode = access(destination_.c_str(), F_OK) == 0 ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  const int descriptor = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) cannot_write(destination_, errno);
  int cause = 0;
  for (const std::string_view piece : pieces) {
    if (cause == 0) cause = write_all(descriptor, piece);
  }
  if (close(descriptor) != 0 && cause == 0) cause = errno;
  if (cause != 0) cannot_write(destination_, cause);
}

void Draft::replace(const std::filesystem::path& target) const {
  copy_permissions(target, path_);
  if (rename(path_.c_str(), target.c_str()) != 0) cannot_write(destination_, errno);
}

Bytes map_file(const std::filesystem::path& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read '{}': {}", text_of(path), error.message());
  if (size == 0) return {};
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* address = descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  error.assign(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (address == MAP_FAILED) fail("cannot read '{}': {}", text_of(path), error.message());
  return {{static_cast<const std::byte*>(address), size}, {address, [size](void* start) { munmap(start, size); }}};
}

void return_free_memory() { malloc_trim(0); }

}  // namespace hexglass::os
