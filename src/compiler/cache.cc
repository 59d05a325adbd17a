#include "compiler/cache.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/os.h"
#include "base/outputs.h"
#include "base/text.h"

namespace hexglass {
namespace qnn {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Estimate, cycles, cycles_low, cycles_high, microseconds, unpriced_ops,
                                   ddr_read_bytes, ddr_written_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BackendLine, level, text)
}  // namespace qnn

namespace {

namespace fs = std::filesystem;

constexpr int kCacheVersion = 1;
constexpr std::string_view kEntryExtension = ".hexglass";
// The binary starts on a page of its own.
constexpr size_t kHeaderAlignment = 4096;

bool has_name_of_entry(const fs::path& path) {
  const std::string key = text_of(path.stem());
  return path.extension() == kEntryExtension && key.size() == hexadecimal(Digest()).size() &&
         key.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// Its name shows whose a file is, however damaged. What a link leads to must show that itself.
bool is_cache_entry(const fs::path& path) {
  return !fs::is_symlink(path) || file_holds(path, R"("format":"hexglass-cache")", kHeaderAlignment);
}

void make_room(const fs::path& folder, uint64_t most_bytes) {
  const auto abandoned = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  // Another process may remove any of them meanwhile.
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const fs::file_time_type used = file.last_write_time(gone);
    if (os::is_draft(file.path()) && used < abandoned) fs::remove(file.path(), gone);
    const uint64_t size = file.file_size(gone);
    if (has_name_of_entry(file.path()) && !gone) entries.emplace_back(used, size, file.path());
  }
  std::ranges::sort(entries, std::greater());
  uint64_t total = 0;
  for (const auto& [used, size, path] : entries) {
    total += size;
    if (total > most_bytes) fs::remove(path, gone);
  }
}

}  // namespace

CacheEntry::CacheEntry(CacheSettings settings, const Digest& key)
    : settings_(std::move(settings)),
      path_(settings_.folder / fmt::format("{}{}", hexadecimal(key), kEntryExtension)) {}

std::optional<Compilation> CacheEntry::read() const {
  std::error_code error;
  if (!fs::exists(path_, error)) return std::nullopt;
  const Bytes file = os::map_file(path_);
  const std::string_view text = file.text();
  const size_t checksum_end = text.find('\n'), header_end = text.find('\n', checksum_end + 1);
  if (header_end == std::string_view::npos) fail("it has no header");
  const std::string_view header_text = text.substr(checksum_end + 1, header_end - checksum_end);
  const Bytes binary{file.view.subspan(header_end + 1), file.owner};
  if (text.substr(0, checksum_end) != hexadecimal(digest_of(header_text)) + hexadecimal(digest_of(binary.view))) {
    fail("its checksum is wrong");
  }
  const auto header = nlohmann::json::parse(header_text);
  if (header.at("version") != kCacheVersion) fail("it has another version");
  if (header.at("name") != text_of(path_.stem())) fail("it is another's copy");

  Compilation result{.binary = binary, .is_from_cache = true};
  if (header.contains("estimate")) result.estimate = header["estimate"].get<qnn::Estimate>();
  if (header.contains("failure")) {
    result.failure.emplace(header["failure"].get<std::string>(), header.at("lines").get<qnn::BackendLines>());
  }
  // A cache that is only readable still serves.
  fs::last_write_time(path_, fs::file_time_type::clock::now(), error);
  return result;
}

void CacheEntry::write(const Log& log, const Compilation& compilation) const try {
  nlohmann::json header = {{"format", "hexglass-cache"}, {"version", kCacheVersion}, {"name", text_of(path_.stem())}};
  if (compilation.estimate) header["estimate"] = *compilation.estimate;
  if (compilation.failure) {
    header["failure"] = compilation.failure->result();
    header["lines"] = compilation.failure->lines();
  }
  constexpr size_t kChecksumLine = 65;
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.append(kHeaderAlignment - 1 - (kChecksumLine + text.size()) % kHeaderAlignment, ' ').append("\n");
  const std::string checksum = hexadecimal(digest_of(text)) + hexadecimal(digest_of(compilation.binary.view)) + "\n";
  const uint64_t size = checksum.size() + text.size() + compilation.binary.view.size();
  if (size > settings_.most_bytes) fail("an entry of {} MiB exceeds cache_limit_mb", (size >> 20) + 1);

  const os::FolderLock lock(settings_.folder);
  Outputs().check(path_, {"a cache entry", is_cache_entry});
  make_room(settings_.folder, settings_.most_bytes - size);
  os::write_atomically(path_, {checksum, text, compilation.binary.text()});
} catch (const std::runtime_error& error) {
  log.write(Severity::warning,
            fmt::format("The option 'cache_dir' keeps nothing of this compile: {}.", printable(error.what())));
}

}  // namespace hexglass
