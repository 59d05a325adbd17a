#include "base/outputs.h"

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "base/os.h"

namespace hexglass {
namespace {

std::string next_bytes(std::istream& file, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

}  // namespace

bool file_begins_with(const std::filesystem::path& path, std::string_view text) {
  std::ifstream file(path, std::ios::binary);
  return next_bytes(file, text.size()) == text;
}

// Not mapped, since another process may truncate the file meanwhile.
bool file_holds(const std::filesystem::path& path, std::string_view text, size_t within_bytes) {
  constexpr size_t kPiece = 1 << 16;
  std::ifstream file(path, std::ios::binary);
  std::string window;
  for (size_t seen = 0; file && seen < within_bytes; seen += kPiece) {
    window.erase(0, window.size() - std::min(window.size(), text.size()));
    window += next_bytes(file, std::min(kPiece, within_bytes - seen));
    if (window.find(text) != std::string::npos) return true;
  }
  return false;
}

void Outputs::protect(const std::filesystem::path& input) {
  const std::lock_guard lock(mutex_);
  if (!input.empty()) inputs_.insert(std::filesystem::absolute(input));
}

void Outputs::check_is_no_input(const std::filesystem::path& path) const {
  const std::lock_guard lock(mutex_);
  std::error_code missing;
  if (!std::filesystem::exists(path, missing)) return;
  for (const std::filesystem::path& input : inputs_) {
    if (!std::filesystem::equivalent(path, input, missing)) continue;
    fail("writing '{}' would overwrite the input '{}'; choose another name", text_of(path), text_of(input));
  }
}

void Outputs::check(const std::filesystem::path& path, const Purpose& purpose) const {
  check_is_no_input(path);
  std::error_code missing;
  if (std::filesystem::is_regular_file(path, missing) && !os::is_stream(path) &&
      !std::filesystem::is_empty(path, missing) && !purpose.recognises(path)) {
    fail("'{}' is not {} that Hexglass wrote; remove it, or choose another place", text_of(path), purpose.noun);
  }
  os::check_writable(path, purpose.is_written_in_place);
}

void Outputs::write(const std::filesystem::path& path, const Purpose& purpose, std::string_view content) {
  check(path, purpose);
  if (!os::is_stream(path)) return os::write_atomically(path, content);
  std::unique_lock lock(mutex_);
  // A pipe's reader may have left after the first version, and waiting for another would never end.
  const bool is_first = streams_written_.insert(path).second;
  lock.unlock();
  os::Appender(path, /*waits=*/is_first).write(content);
}

}  // namespace hexglass
