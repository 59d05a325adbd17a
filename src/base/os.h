// Every call to the operating system goes through this file.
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

void set_environment_unless_set(const char* name, const std::string& value);

int process_id();
int thread_id();

// Why this process cannot reach a Hexagon DSP, as a sentence; nothing if it seems able to.
std::optional<std::string> dsp_problem();

// Writes to standard output at once.
void print(std::string_view text);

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

// Readers see the old file or the whole new one. Makes the folder if it is missing.
void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& pieces);
inline void write_atomically(const std::filesystem::path& path, std::string_view content) {
  write_atomically(path, std::vector{content});
}
// Adds `text` to a file in one piece, after `header` if the file is new or empty. Makes the folder if it is missing.
void append(const std::filesystem::path& path, std::string_view header, std::string_view text);
// Whether this is the name of a file that write_atomically has not finished.
bool is_draft(const std::filesystem::path& path);

// A regular file's content, read only as it is touched.
Bytes map_file(const std::filesystem::path& path);

// The C library keeps freed memory for itself unless asked.
void return_free_memory();

}  // namespace hexglass::os
