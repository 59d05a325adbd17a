// The one rule for every file that the plugin writes: it never writes over an input, and replaces only an empty file or
// what Hexglass wrote for the same purpose. The commands have it in python/hexglass/base/outputs.py.
#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

namespace hexglass {

// A kind of file that Hexglass writes.
struct Purpose {
  // "a report"
  std::string noun;
  // Asked only about a regular file that is not empty.
  std::function<bool(const std::filesystem::path&)> recognises;
  // The file is changed where it lies, so its folder may be read-only.
  bool is_written_in_place = false;
};

// For Purpose::recognises. A file that cannot be read begins with nothing and holds nothing.
bool file_begins_with(const std::filesystem::path& path, std::string_view text);
bool file_holds(const std::filesystem::path& path, std::string_view text, size_t within_bytes = SIZE_MAX);

// Applies the rule for one session. Its errors are clauses that name the file.
class Outputs {
 public:
  // Notes a file that the session reads.
  void protect(const std::filesystem::path& input);

  void check_is_no_input(const std::filesystem::path& path) const;
  // Call this before the work starts, and again before a write that `write` does not make.
  void check(const std::filesystem::path& path, const Purpose& purpose) const;
  void write(const std::filesystem::path& path, const Purpose& purpose, std::string_view content);

 private:
  mutable std::mutex mutex_;
  std::set<std::filesystem::path> inputs_, streams_written_;
};

}  // namespace hexglass
