// Every call to the operating system goes through this file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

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

// Readers see the old file or the whole new one. Makes the folder if it is missing.
void write_atomically(const std::filesystem::path& path, std::string_view content);

// The C library keeps freed memory for itself unless asked.
void return_free_memory();

}  // namespace hexglass::os
