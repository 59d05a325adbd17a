// The part of os.h that is the same on every system.
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/os.h"

namespace hexglass::os {
namespace {

constexpr std::string_view kDraftPrefix = ".hexglass-", kDraftExtension = ".tmp";

// The folder of the file that `path` leads to.
std::filesystem::path made_folder_for(const std::filesystem::path& path) {
  std::filesystem::path folder = link_target(path).parent_path();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot write '{}': {}", text_of(path), error.message());
  return folder;
}

}  // namespace

Draft::Draft(std::filesystem::path destination) : destination_(std::move(destination)) {
  // Containers that share a folder may also share process ids.
  path_ = (is_stream(destination_) ? std::filesystem::temp_directory_path() : made_folder_for(destination_)) /
          fmt::format("{}{}-{:x}{}", kDraftPrefix, thread_id(), std::random_device()(), kDraftExtension);
}

Draft::~Draft() {
  std::error_code never_written;
  std::filesystem::remove(path_, never_written);
}

void Draft::publish() const {
  if (is_stream(destination_)) return Appender(destination_).write(map_file(path_).text());
  replace(link_target(destination_));
}

bool is_draft(const std::filesystem::path& path) {
  return text_of(path.filename()).starts_with(kDraftPrefix) && path.extension() == kDraftExtension;
}

void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& pieces) {
  if (is_stream(path)) {
    const Appender stream(path);
    for (const std::string_view piece : pieces) stream.write(piece);
    return;
  }
  const Draft draft(path);
  draft.write(pieces);
  draft.publish();
}

void append(const std::filesystem::path& path, std::string_view header, std::string_view text) {
  const FolderLock lock(made_folder_for(path));
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  Appender(path).write(fmt::format("{}{}", error || size == 0 ? header : "", text));
}

}  // namespace hexglass::os
