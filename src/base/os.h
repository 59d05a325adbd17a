// Every call to the operating system goes through this header. os_linux.cc and os_windows.cc each have one system.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/paths.h"

namespace hexglass::os {

// How this system and Qualcomm's libraries for it differ from the others.
struct Traits {
  // On Windows, also for an x64 process that such a machine emulates.
  bool is_arm_machine;
  std::string_view library_prefix, library_extension;
  // Where the libraries for this process are, within `lib` of Qualcomm's SDK and within its wheel's package.
  std::string_view sdk_folder, wheel_folder;
  // Otherwise the DSP looks for its half of the backend beside the other.
  bool has_dsp_path;
  // Qualcomm's provider does this by default only there.
  bool maps_weights;
  // The system kills the simulator's threads before its destructors run, and these then abort the process.
  bool must_free_simulator_at_exit;
};
const Traits& traits();

// A library that stays loaded until the process ends, since its threads may outlive any user of it.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::filesystem::path& path);

  // Null if the library does not export `name`.
  void* symbol(const char* name) const;

 private:
  void* handle_;
};

SharedLibrary sqlite_library();
// Qualcomm's FastRPC, which is a part of the system.
std::filesystem::path rpc_library_path();

// The file of the library or program that holds `address`.
std::filesystem::path module_of(const void* address);
// Whether a library that has loaded is x64 code, which on an ARM machine is emulated.
bool is_x64_library(const std::filesystem::path& path);
// For a library that opens files by narrow names. The path's folder must exist, and the file may be made.
std::string narrow_path(const std::filesystem::path& path);

// Nothing for a variable that is unset or empty.
std::optional<std::string> environment(const char* name);

// The variables that start with `prefix` and are not empty, by the rest of their names.
std::map<std::string, std::string> environment_with_prefix(std::string_view prefix);

void set_environment(const char* name, const std::string& value);

int process_id();
int thread_id();

// Whether this process can reach a Hexagon DSP.
struct DspDevice {
  enum class Access { usable, forbidden, missing } access;
  // What was found, and unless it is usable, what follows from that.
  std::string finding;
};
DspDevice dsp_device(const std::filesystem::path& devices = "/dev");

// Writes to standard output at once.
void print(std::string_view text);

// `handler` gets the status with which the process exits, on a system that can fork. Handlers run in the reverse order
// of these calls.
void at_exit(void (*handler)(int status));
// On the main thread, has `handler` called when that exits, before all handlers and static destructors. Only the first
// call counts, and one from another thread does nothing.
void before_exit_handlers(void (*handler)());
// Ends the process once its streams are flushed, without the exit handlers and destructors that are still to run.
[[noreturn]] void exit_at_once(int status);
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// With the home folder in place of a leading `~` or `~user`, as in a shell.
std::filesystem::path expand_home(std::string_view path);

// Keeps out other holders of a folder's lock, in any process. Makes the folder if it is missing.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  intptr_t handle_;
};

// Whether the system keeps this name of a file for a device, as Windows does "aux.txt".
bool is_reserved_name(std::string_view name);
// Where a chain of links ends, even if nothing is there yet.
std::filesystem::path link_target(const std::filesystem::path& path);
// Whether it is a pipe, a device, or a descriptor of this process such as /dev/stdout. These are never replaced.
bool is_stream(const std::filesystem::path& path);
// Fails if it is a folder or read-only, or if its folder takes no new file and one is needed.
void check_writable(const std::filesystem::path& path, bool is_in_place);

// Adds to the end of a stream or a file.
class Appender {
 public:
  // Unless it `waits` for a pipe's reader, what is written to a pipe that has none is dropped.
  explicit Appender(std::filesystem::path path, bool waits = true);
  Appender(const Appender&) = delete;
  Appender& operator=(const Appender&) = delete;
  ~Appender();

  void write(std::string_view text) const;

 private:
  const std::filesystem::path path_;
  intptr_t handle_;
};

// A file that is being written, and that takes the place of `destination` only once it is whole. It follows links,
// keeps the old file's permissions, and makes the folder if it is missing.
class Draft {
 public:
  explicit Draft(std::filesystem::path destination);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  // For a library that writes the file itself.
  const std::filesystem::path& path() const { return path_; }
  void write(const std::vector<std::string_view>& pieces) const;
  void publish() const;

 private:
  void replace(const std::filesystem::path& target) const;

  const std::filesystem::path destination_;
  std::filesystem::path path_;
};
// Whether this is the name of a Draft's file.
bool is_draft(const std::filesystem::path& path);

// Readers see the old file or the whole new one, whatever the old one was: base/outputs.h has the checks.
void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& pieces);
inline void write_atomically(const std::filesystem::path& path, std::string_view content) {
  write_atomically(path, std::vector{content});
}
// Adds `text` to a file in one piece, after `header` if the file is new or empty. Makes the folder if it is missing.
void append(const std::filesystem::path& path, std::string_view header, std::string_view text);

// A regular file's content, read only as it is touched.
Bytes map_file(const std::filesystem::path& path);

// The C library keeps freed memory for itself unless asked.
void return_free_memory();

}  // namespace hexglass::os
