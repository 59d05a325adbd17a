// This has run under Wine, and never on Windows.
#include <process.h>
#include <windows.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "base/os.h"
#include "base/text.h"

namespace hexglass::os {
namespace {

using File = std::unique_ptr<void, decltype(&CloseHandle)>;
constexpr DWORD kSharesAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr DWORD kLongestText = 32768;

HMODULE module_holding(const void* address, DWORD flags) {
  HMODULE found = nullptr;
  GetModuleHandleExW(flags | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, static_cast<const wchar_t*>(address), &found);
  return found;
}

// The backend may call our log callback, and ONNX Runtime may release a session, after the plugin is unregistered.
[[maybe_unused]] const bool kIsPinned = module_holding(&kIsPinned, GET_MODULE_HANDLE_EX_FLAG_PIN) != nullptr;

// `fill` takes a buffer and its size, and gives the length of its text, as most of Windows' functions do.
template <typename Fill>
std::filesystem::path filled_by(Fill fill) {
  std::wstring text(kLongestText, L'\0');
  text.resize(std::min<DWORD>(fill(text.data(), kLongestText), kLongestText));
  return text;
}

std::string described(DWORD cause) {
  const std::string text = text_of(filled_by([&](wchar_t* buffer, DWORD size) {
    return FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, cause, 0, buffer,
                          size - 1, nullptr);
  }));
  return text.empty() ? fmt::format("error {}", cause) : text.substr(0, text.find_last_not_of(". \r\n") + 1);
}

[[noreturn]] void cannot_write(const std::filesystem::path& path, DWORD cause) {
  fail("cannot write '{}': {}", text_of(path), described(cause));
}

// Also with backslashes, and with `\\.\` before a device's name.
std::filesystem::path full_path(const std::filesystem::path& path) {
  return filled_by([&](wchar_t* buffer, DWORD size) { return GetFullPathNameW(path.c_str(), size, buffer, nullptr); });
}

// Null if it fails.
File open_file(const std::filesystem::path& path, DWORD access, DWORD creation, DWORD sharing = kSharesAll,
               DWORD flags = FILE_ATTRIBUTE_NORMAL) {
  HANDLE handle = CreateFileW(path.c_str(), access, sharing, nullptr, creation, flags, nullptr);
  return {handle != INVALID_HANDLE_VALUE ? handle : nullptr, CloseHandle};
}

void write_all(HANDLE file, std::string_view text, const std::filesystem::path& name) {
  constexpr size_t kMostAtOnce = 1 << 26;
  for (DWORD count = 0; !text.empty(); text.remove_prefix(count)) {
    if (WriteFile(file, text.data(), static_cast<DWORD>(std::min(text.size(), kMostAtOnce)), &count, nullptr) == 0)
      cannot_write(name, GetLastError());
  }
}

// A file that a reader or a virus scanner has open can be neither replaced nor made anew, but mostly not for long.
template <typename Attempt>
bool with_patience(Attempt attempt) {
  constexpr int kTries = 200;
  for (int tries = 1; !attempt(); ++tries) {
    if (tries == kTries || (GetLastError() != ERROR_ACCESS_DENIED && GetLastError() != ERROR_SHARING_VIOLATION))
      return false;
    Sleep(10);
  }
  return true;
}

void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::vector<std::byte> rights(1 << 16);
  DWORD size = 0;
  if (GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, rights.data(), static_cast<DWORD>(rights.size()),
                       &size) != 0)
    SetFileSecurityW(to.c_str(), DACL_SECURITY_INFORMATION, rights.data());
}

// Empty without an NPU's driver.
std::filesystem::path npu_driver_folder() {
  std::wstring image(kLongestText, L'\0');
  DWORD bytes = kLongestText;
  if (RegGetValueW(HKEY_LOCAL_MACHINE, LR"(SYSTEM\CurrentControlSet\Services\qcnspmcdm)", L"ImagePath", RRF_RT_REG_SZ,
                   nullptr, image.data(), &bytes) != ERROR_SUCCESS)
    return {};
  constexpr std::wstring_view kRoot = LR"(\SystemRoot\)";
  const size_t start = _wcsnicmp(image.c_str(), kRoot.data(), kRoot.size()) == 0 ? kRoot.size() : 0;
  return (filled_by(GetSystemWindowsDirectoryW) / &image[start]).parent_path();
}

std::optional<std::string> in_code_page(const std::filesystem::path& path) {
  if (GetACP() == CP_UTF8) return text_of(path);
  std::string text(size_t{2} * kLongestText, '\0');
  BOOL has_lost = FALSE;
  const int size = WideCharToMultiByte(CP_ACP, WC_NO_BEST_FIT_CHARS, path.c_str(), -1, text.data(),
                                       static_cast<int>(text.size()), nullptr, &has_lost);
  return size > 0 && has_lost == FALSE ? std::optional(text.substr(0, size - 1)) : std::nullopt;
}

}  // namespace

const Traits& traits() {
  static const Traits kTraits = [] {
    USHORT process = 0, machine = 0;
    IsWow64Process2(GetCurrentProcess(), &process, &machine);
    const bool is_arm = machine == IMAGE_FILE_MACHINE_ARM64,
               is_native = std::string_view(HEXGLASS_PROCESSOR) == "aarch64";
    return Traits{.is_arm_machine = is_arm,
                  .library_extension = ".dll",
                  .sdk_folder = is_native ? "aarch64-windows-msvc"
                                : is_arm  ? "arm64x-windows-msvc"
                                          : "x86_64-windows-msvc",
                  .wheel_folder = is_native ? ""
                                  : is_arm  ? R"(libs\arm64ec)"
                                            : R"(libs\amd64)",
                  .maps_weights = is_arm,
                  .must_free_simulator_at_exit = true};
  }();
  return kTraits;
}

SharedLibrary::SharedLibrary(const std::filesystem::path& path) {
  DWORD mode = 0;
  // Otherwise a damaged file opens a dialog.
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  handle_ = path.has_parent_path() ? LoadLibraryExW(full_path(path).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH)
                                   : LoadLibraryW(path.c_str());
  const DWORD cause = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (handle_ == nullptr)
    fail("{}: {}", text_of(path),
         cause == ERROR_BAD_EXE_FORMAT ? "it is no library for this process" : described(cause));
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

SharedLibrary sqlite_library() {
  const std::filesystem::path own = filled_by(GetSystemDirectoryW) / "winsqlite3.dll";
  return SharedLibrary(std::filesystem::exists(own) ? own : "sqlite3.dll");
}

std::filesystem::path rpc_library_path() {
  const std::filesystem::path driver = npu_driver_folder();
  // A bare name would be looked for in the current folder too.
  return (driver.empty() ? filled_by(GetSystemDirectoryW) : driver) / "libcdsprpc.dll";
}

std::filesystem::path module_of(const void* address) {
  HMODULE found = module_holding(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
  return filled_by([&](wchar_t* buffer, DWORD size) { return GetModuleFileNameW(found, buffer, size); });
}

// From the file, since the loader marks a library for both processors as x64 in an x64 process.
bool is_x64_library(const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  const std::byte* start = file.view.data();
  const auto* header =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(start + reinterpret_cast<const IMAGE_DOS_HEADER*>(start)->e_lfanew);
  return header->FileHeader.Machine == IMAGE_FILE_MACHINE_AMD64;
}

std::string narrow_path(const std::filesystem::path& path) {
  if (const std::optional<std::string> text = in_code_page(path)) return *text;
  // Only what exists has a short name.
  if (!in_code_page(path.filename())) open_file(path, 0, OPEN_ALWAYS);
  const bool exists = std::filesystem::exists(path);
  const std::filesystem::path known = full_path(exists ? path : path.parent_path());
  const std::filesystem::path alias =
      filled_by([&](wchar_t* buffer, DWORD size) { return GetShortPathNameW(known.c_str(), buffer, size); });
  const std::optional<std::string> text = in_code_page(exists ? alias : alias / path.filename());
  if (alias.empty() || !text)
    fail("Qualcomm's library cannot open '{}', which has letters outside the system's code page", text_of(path));
  return *text;
}

std::optional<std::string> environment(const char* name) {
  const std::filesystem::path key = path_of(name);
  const std::string value = text_of(
      filled_by([&](wchar_t* buffer, DWORD size) { return GetEnvironmentVariableW(key.c_str(), buffer, size); }));
  return value.empty() ? std::nullopt : std::optional(value);
}

std::map<std::string, std::string> environment_with_prefix(std::string_view prefix) {
  std::map<std::string, std::string> variables;
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> all(GetEnvironmentStringsW(),
                                                                         FreeEnvironmentStringsW);
  const std::wstring start(prefix.begin(), prefix.end());
  for (const wchar_t* entry = all.get(); entry != nullptr && *entry != L'\0'; entry += std::wcslen(entry) + 1) {
    if (!std::wstring_view(entry).starts_with(start)) continue;
    const std::string text = text_of(entry + start.size());
    if (const size_t equals = text.find('='); equals < text.size() - 1)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

void set_environment(const char* name, const std::string& value) {
  _wputenv_s(path_of(name).c_str(), path_of(value).c_str());
}

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

int thread_id() { return static_cast<int>(GetCurrentThreadId()); }

DspDevice dsp_device(const std::filesystem::path& /*devices*/) {
  const std::filesystem::path driver = npu_driver_folder();
  if (driver.empty()) return {DspDevice::Access::missing, "the NPU's driver, qcnspmcdm, is not installed"};
  return {DspDevice::Access::usable, "its driver is in " + text_of(driver)};
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

// A DLL's own handlers run only after all threads have been killed. So these join the process's.
void at_exit(void (*handler)(int status)) {
  static auto& mutex = *new std::mutex;
  static auto& handlers = *new std::vector<decltype(handler)>;
  const std::lock_guard lock(mutex);
  handlers.push_back(handler);
  _crt_atexit([] {
    std::unique_lock again(mutex);
    const auto last = handlers.back();
    handlers.pop_back();
    again.unlock();
    last(0);
  });
}

// All of at_exit's handlers come before the destructors of DLLs.
void before_exit_handlers(void (* /*handler*/)()) {}

void exit_at_once(int status) {
  std::fflush(nullptr);
  _exit(status);
}

void at_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

std::filesystem::path expand_home(std::string_view path) {
  const std::optional<std::string> home = environment("USERPROFILE");
  const bool is_home = home && path.substr(0, path.find_first_of("/\\")) == "~";
  return path_of(is_home ? *home + std::string(path.substr(1)) : std::string(path));
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot use the folder '{}': {}", text_of(folder), error.message());
  // Windows locks only files. A folder that takes no new one stays unlocked.
  const std::filesystem::path path = folder / ".hexglass-lock";
  File lock(nullptr, CloseHandle);
  const auto attempt = [&] {
    lock = open_file(path, GENERIC_WRITE, OPEN_ALWAYS, /*sharing=*/0, FILE_FLAG_DELETE_ON_CLOSE);
    return lock != nullptr;
  };
  while (!with_patience(attempt) && GetLastError() == ERROR_SHARING_VIOLATION) {
  }
  handle_ = reinterpret_cast<intptr_t>(lock.release());
}

FolderLock::~FolderLock() { const File lock(reinterpret_cast<HANDLE>(handle_), CloseHandle); }

bool is_reserved_name(std::string_view name) {
  const std::string stem = lower_case(name.substr(0, name.find('.')));
  const bool is_port =
      stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) && std::isdigit(stem[3]) != 0;
  return is_port || stem == "con" || stem == "prn" || stem == "aux" || stem == "nul";
}

std::filesystem::path link_target(const std::filesystem::path& path) {
  constexpr int kMostLinks = 63;
  std::filesystem::path target = full_path(path);
  std::error_code error;
  for (int links = 0; !is_stream(target) && std::filesystem::is_symlink(target, error); ++links) {
    if (links == kMostLinks) cannot_write(path, ERROR_CANT_RESOLVE_FILENAME);
    target = target.parent_path() / std::filesystem::read_symlink(target);
  }
  return target;
}

bool is_stream(const std::filesystem::path& path) {
  const std::wstring name = full_path(path).native();
  return name.starts_with(LR"(\\.\)") && name.find(L':') == std::wstring::npos;
}

void check_writable(const std::filesystem::path& path, bool is_in_place) {
  if (is_stream(path)) return;
  // Otherwise a colon would name a hidden stream of another file.
  if (path.relative_path().native().find_first_of(L"<>\"|*") != std::wstring::npos ||
      path.filename().native().find_first_of(L":?") != std::wstring::npos)
    cannot_write(path, ERROR_INVALID_NAME);
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes != INVALID_FILE_ATTRIBUTES) {
    if ((attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) fail("cannot write '{}': it is a folder", text_of(path));
    if ((attributes & FILE_ATTRIBUTE_READONLY) != 0) fail("cannot write '{}': it is read-only", text_of(path));
    if (is_in_place) return;
  }
  std::filesystem::path folder = link_target(path).parent_path();
  while (GetFileAttributesW(folder.c_str()) == INVALID_FILE_ATTRIBUTES && folder.has_relative_path())
    folder = folder.parent_path();
  // Only an attempt shows what the access lists allow.
  const std::filesystem::path probe = folder / fmt::format(".hexglass-{}.tmp", thread_id());
  if (!open_file(probe, GENERIC_WRITE, OPEN_ALWAYS, kSharesAll, FILE_FLAG_DELETE_ON_CLOSE))
    cannot_write(path, GetLastError());
}

Appender::Appender(std::filesystem::path path, bool /*waits*/) : path_(std::move(path)) {
  File file = is_stream(path_) ? open_file(path_, GENERIC_WRITE, OPEN_EXISTING)
                               : open_file(path_, FILE_APPEND_DATA, OPEN_ALWAYS);
  if (!file) cannot_write(path_, GetLastError());
  handle_ = reinterpret_cast<intptr_t>(file.release());
}

Appender::~Appender() { CloseHandle(reinterpret_cast<HANDLE>(handle_)); }

void Appender::write(std::string_view text) const { write_all(reinterpret_cast<HANDLE>(handle_), text, path_); }

void Draft::write(const std::vector<std::string_view>& pieces) const {
  const File file = open_file(path_, GENERIC_WRITE, CREATE_NEW);
  if (!file) cannot_write(destination_, GetLastError());
  // The file that it replaces may be private.
  if (!is_stream(destination_)) copy_permissions(destination_, path_);
  for (const std::string_view piece : pieces) write_all(file.get(), piece, destination_);
}

void Draft::replace(const std::filesystem::path& target) const {
  copy_permissions(target, path_);
  if (!with_patience([&] { return MoveFileExW(path_.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING) != 0; }))
    fail("cannot write '{}': {}; another program may have it open", text_of(destination_), described(GetLastError()));
}

Bytes map_file(const std::filesystem::path& path) {
  const auto check = [&](bool is_fine) {
    if (const DWORD cause = GetLastError(); !is_fine) fail("cannot read '{}': {}", text_of(path), described(cause));
  };
  const File file = open_file(path, GENERIC_READ, OPEN_EXISTING);
  LARGE_INTEGER size{};
  check(file && GetFileSizeEx(file.get(), &size) != 0);
  if (size.QuadPart == 0) return {};
  const File mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr), CloseHandle);
  const void* start = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  check(start != nullptr);
  return {{static_cast<const std::byte*>(start), static_cast<size_t>(size.QuadPart)}, {start, UnmapViewOfFile}};
}

// The heap gives large blocks back as they are freed.
void return_free_memory() {}

}  // namespace hexglass::os
