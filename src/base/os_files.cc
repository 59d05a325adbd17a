// The part of os.h that is about files.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/os.h"
#include "base/parse.h"

namespace hexglass::os {
namespace {

constexpr std::string_view kDraftPrefix = ".hexglass-", kDraftExtension = ".tmp";

[[noreturn]] void cannot_write(const std::filesystem::path& path, int cause) {
  fail("cannot write '{}': {}", path.string(), std::generic_category().message(cause));
}

std::optional<int> descriptor_named(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::equivalent(path.parent_path(), "/proc/self/fd", error)) return std::nullopt;
  return whole_number(path.filename().string());
}

// The folder of the file that `path` leads to.
std::filesystem::path made_folder_for(const std::filesystem::path& path) {
  std::filesystem::path folder = link_target(path).parent_path();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) cannot_write(path, error.value());
  return folder;
}

// Gives the cause of a failure, or 0.
int write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(descriptor, text.data(), text.size());
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) text.remove_prefix(count);
  }
  return 0;
}

void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) {
  struct stat old {};
  if (stat(from.c_str(), &old) != 0) return;
  // Only root may give a file away, but anyone may choose among their own groups.
  const bool keeps_group = chown(to.c_str(), old.st_uid, old.st_gid) == 0 || chown(to.c_str(), -1, old.st_gid) == 0;
  chmod(to.c_str(), old.st_mode & (keeps_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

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

FolderLock::~FolderLock() {
  // Closing alone would leave the lock to a child that was forked meanwhile.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

std::filesystem::path link_target(const std::filesystem::path& path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path target = std::filesystem::absolute(path);
  std::error_code error;
  for (int links = 0; std::filesystem::is_symlink(target, error) && !descriptor_named(target); ++links) {
    if (links == kMostLinks) cannot_write(path, ELOOP);
    target = target.parent_path() / std::filesystem::read_symlink(target);
  }
  return target;
}

bool is_stream(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_other(path, error) || descriptor_named(link_target(path));
}

void check_writable(const std::filesystem::path& path, bool is_in_place) {
  if (is_stream(path)) return;
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) cannot_write(path, EISDIR);
    // Root has access to any file, but the owner's wish still counts.
    if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 || access(path.c_str(), W_OK) != 0)
      fail("cannot write '{}': it is read-only", path.string());
    if (is_in_place) return;
  } else if (errno != ENOENT) {
    cannot_write(path, errno);
  }
  for (auto folder = link_target(path).parent_path(); access(folder.c_str(), W_OK | X_OK) != 0;) {
    if (errno != ENOENT) cannot_write(path, errno);
    folder = folder.parent_path();
  }
}

Appender::Appender(std::filesystem::path path, bool waits) : path_(std::move(path)) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
  // A file that is opened anew has a position of its own, and the descriptor's later output would overwrite ours.
  const std::optional<int> own = descriptor_named(link_target(path_));
  descriptor_ =
      own ? fcntl(*own, F_DUPFD_CLOEXEC, 0) : open(path_.c_str(), kFlags | (waits ? 0 : O_NONBLOCK), DEFFILEMODE);
  if (descriptor_ < 0 && (waits || errno != ENXIO)) cannot_write(path_, errno);
  if (descriptor_ >= 0 && !own) fcntl(descriptor_, F_SETFL, O_APPEND);
}

Appender::~Appender() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Appender::write(std::string_view text) const {
  if (const int cause = descriptor_ < 0 ? 0 : write_all(descriptor_, text)) cannot_write(path_, cause);
}

Draft::Draft(std::filesystem::path destination) : destination_(std::move(destination)) {
  // Containers that share a folder may also share process ids.
  path_ = (is_stream(destination_) ? std::filesystem::temp_directory_path() : made_folder_for(destination_)) /
          fmt::format("{}{}-{:x}{}", kDraftPrefix, gettid(), std::random_device()(), kDraftExtension);
}

Draft::~Draft() { unlink(path_.c_str()); }

void Draft::write(const std::vector<std::string_view>& pieces) const {
  // The file that it replaces may be private.
  const mode_t mode = access(destination_.c_str(), F_OK) == 0 ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  const int descriptor = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) cannot_write(destination_, errno);
  int cause = 0;
  for (const std::string_view piece : pieces) {
    if (cause == 0) cause = write_all(descriptor, piece);
  }
  if (close(descriptor) != 0 && cause == 0) cause = errno;
  if (cause != 0) cannot_write(destination_, cause);
}

void Draft::publish() const {
  if (is_stream(destination_)) return Appender(destination_).write(map_file(path_).text());
  const std::filesystem::path target = link_target(destination_);
  copy_permissions(target, path_);
  if (rename(path_.c_str(), target.c_str()) != 0) cannot_write(destination_, errno);
}

bool is_draft(const std::filesystem::path& path) {
  return path.filename().string().starts_with(kDraftPrefix) && path.extension() == kDraftExtension;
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

}  // namespace hexglass::os
