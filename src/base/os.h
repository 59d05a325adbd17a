// Every call to the operating system goes through this header.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace hexglass::os {

// A library that stays loaded until the process ends, since its threads may outlive any user of it.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::filesystem::path& path);

  // Null if the library does not export `name`.
  void* symbol(const char* name) const;

 private:
  void* handle_;
};

// The file of the library or program that holds `address`.
std::filesystem::path module_of(const void* address);

// Nothing for a variable that is unset or empty.
std::optional<std::string> environment(const char* name);

// The variables that start with `prefix` and are not empty, by the rest of their names.
std::map<std::string, std::string> environment_with_prefix(std::string_view prefix);

// The value that set_environment_unless_set would leave, even an empty one.
std::string environment_or(const char* name, const std::string& value);
void set_environment_unless_set(const char* name, const std::string& value);

int process_id();
int thread_id();

// The file through which a process reaches a Hexagon DSP.
struct DspDevice {
  enum class Access { usable, forbidden, missing } access;
  // The usual one, if there is none.
  std::filesystem::path path;
  // Whose members may open a forbidden one.
  unsigned group = 0;
};
DspDevice dsp_device(const std::filesystem::path& devices = "/dev");

// Why this process cannot reach a Hexagon DSP, as a sentence; nothing if it seems able to.
std::optional<std::string> dsp_problem();

// Writes to standard output at once.
void print(std::string_view text);

// `handler` gets the status with which the process exits. Handlers run in the reverse order of these calls.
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
  int descriptor_;
};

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
  int descriptor_;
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
