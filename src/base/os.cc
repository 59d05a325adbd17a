#include "base/os.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <system_error>

#include "base/error.h"

namespace hexglass::os {

constexpr std::string_view kDraftPrefix = ".hexglass-";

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

void set_environment_unless_set(const char* name, const std::string& value) { setenv(name, value.c_str(), 0); }

int process_id() { return getpid(); }

int thread_id() { return gettid(); }

std::optional<std::string> dsp_problem() {
  std::optional<std::string> problem =
      "This machine has no Hexagon DSP (there is no /dev/fastrpc-cdsp), and Qualcomm's library for ARM64 needs a real "
      "one. Only its library for x86-64 has a simulator.";
  for (const char* device : {"/dev/fastrpc-cdsp-secure", "/dev/fastrpc-cdsp", "/dev/adsprpc-smd"}) {
    if (access(device, R_OK) == 0) return std::nullopt;
    if (errno == EACCES) problem = fmt::format("This user may not open the DSP's {}. Join that file's group.", device);
  }
  return problem;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  descriptor_ = error ? -1 : open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0)
    fail("cannot use the folder '{}': {}", folder.string(),
         error ? error.message() : std::generic_category().message(errno));
  // Some network file systems have no locks, and one writer there needs none.
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

FolderLock::~FolderLock() { close(descriptor_); }

void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& pieces) {
  const auto give_up = [&](const std::error_code& cause) {
    fail("cannot write '{}': {}", path.string(), cause.message());
  };
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error) give_up(error);

  // Renaming onto a device or a pipe, such as /dev/stdout, would replace it.
  const bool in_place = std::filesystem::is_other(path, error);
  // Containers that share a folder may also share process ids.
  const std::string draft_name = fmt::format("{}{}-{:x}.tmp", kDraftPrefix, gettid(), std::random_device()());
  const std::filesystem::path draft = in_place ? path : path.parent_path() / draft_name;
  std::FILE* file = std::fopen(draft.c_str(), "wbe");
  if (file == nullptr) give_up({errno, std::generic_category()});
  const bool written = std::ranges::all_of(
      pieces, [&](std::string_view piece) { return std::fwrite(piece.data(), 1, piece.size(), file) == piece.size(); });
  if (std::fclose(file) == 0 && written && (in_place || std::rename(draft.c_str(), path.c_str()) == 0)) return;

  const std::error_code cause(errno, std::generic_category());
  if (!in_place) std::filesystem::remove(draft, error);
  give_up(cause);
}

void append(const std::filesystem::path& path, std::string_view header, std::string_view text) {
  const FolderLock lock(std::filesystem::absolute(path).parent_path());
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  const std::string content = fmt::format("{}{}", error || size == 0 ? header : "", text);
  std::FILE* file = std::fopen(path.c_str(), "abe");
  const bool written = file != nullptr && std::fwrite(content.data(), 1, content.size(), file) == content.size();
  if (file == nullptr || std::fclose(file) != 0 || !written) {
    fail("cannot write '{}': {}", path.string(), std::generic_category().message(errno));
  }
}

bool is_draft(const std::filesystem::path& path) { return path.filename().string().starts_with(kDraftPrefix); }

Bytes map_file(const std::filesystem::path& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read '{}': {}", path.string(), error.message());
  if (size == 0) return {};
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* address = descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  error.assign(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (address == MAP_FAILED) fail("cannot read '{}': {}", path.string(), error.message());
  return {{static_cast<const std::byte*>(address), size}, {address, [size](void* start) { munmap(start, size); }}};
}

void return_free_memory() { malloc_trim(0); }

}  // namespace hexglass::os
