#include "base/os.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/error.h"

namespace hexglass::os {

SharedLibrary::SharedLibrary(const std::filesystem::path& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail("{}", dlerror());
}

void* SharedLibrary::symbol(const char* name) const { return dlsym(handle_, name); }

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

std::string environment_or(const char* name, const std::string& value) {
  const char* present = std::getenv(name);
  return present != nullptr ? present : value;
}

void set_environment_unless_set(const char* name, const std::string& value) { setenv(name, value.c_str(), 0); }

int process_id() { return getpid(); }

int thread_id() { return gettid(); }

DspDevice dsp_device(const std::filesystem::path& devices) {
  DspDevice found{DspDevice::Access::missing, devices / "fastrpc-cdsp"};
  for (const std::filesystem::path& path : {found.path, devices / "fastrpc-cdsp-secure", devices / "adsprpc-smd"}) {
    if (access(path.c_str(), R_OK) == 0) return {DspDevice::Access::usable, path};
    struct stat status {};
    if (found.access == DspDevice::Access::missing && stat(path.c_str(), &status) == 0) {
      found = {DspDevice::Access::forbidden, path, status.st_gid};
    }
  }
  return found;
}

std::optional<std::string> dsp_problem() {
  const DspDevice device = dsp_device();
  if (device.access == DspDevice::Access::usable) return std::nullopt;
  if (device.access == DspDevice::Access::forbidden) {
    return fmt::format("This user may not open the DSP's {}. Join that file's group.", device.path.string());
  }
  return fmt::format(
      "This machine has no Hexagon DSP (there is no {}), and Qualcomm's library for ARM64 needs a real one. Only its "
      "library for x86-64 has a simulator.",
      device.path.string());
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

void return_free_memory() { malloc_trim(0); }

}  // namespace hexglass::os
