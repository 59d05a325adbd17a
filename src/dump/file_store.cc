// One TensorProto file for each value, and an index that tells which file holds which.
#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/os.h"
#include "base/text.h"
#include "dump/store.h"

namespace hexglass::dump {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kIndexFormat = "hexglass-dump";
constexpr int kIndexVersion = 1;
// File systems allow 255 bytes, and suffixes need room.
constexpr size_t kLongestStem = 200;

std::string cleaned(std::string text) {
  for (char& letter : text) {
    const bool is_plain =
        (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    if (!is_plain) letter = '_';
  }
  return text;
}

std::string short_name(std::string provider) {
  constexpr std::string_view kTail = "ExecutionProvider";
  if (const size_t at = provider.find(kTail); at != std::string::npos) provider.erase(at, kTail.size());
  return provider;
}

std::string rank_suffix() {
  const std::optional<std::string> rank = os::environment("OMPI_COMM_WORLD_RANK");
  return rank ? "_rank_" + cleaned(rank->substr(0, 16)) : "_default_rank_0";
}

class FileStore : public Store {
 public:
  FileStore(const Settings& settings, const std::string& provider, const Outputs& outputs)
      : outputs_(outputs),
        folder_(std::filesystem::absolute(settings.folder)),
        provider_(short_name(provider)),
        prefix_(settings.prepends_provider ? provider_ + "_" : ""),
        suffix_(settings.appends_rank ? rank_suffix() : "") {}

  void check(const std::vector<std::string>& names) override {
    if (!std::filesystem::exists(folder_)) return os::check_writable(index_path(), /*is_in_place=*/false);
    const os::FolderLock lock(folder_);
    read_index();
    // Values get their files for good only in a run, in which the index comes to list them.
    const std::map<std::string, std::string> settled = files_;
    for (const std::string& name : names) checked_file_for(name);
    files_ = settled;
  }

  void begin(int64_t /*step*/) override {
    lock_.emplace(folder_);
    written_.clear();
    read_index();
  }

  void put(const DumpedNode& /*node*/, const Edge& edge, bool /*is_input*/, const Constant& value) override {
    if (!written_.insert(edge.name).second) return;
    const std::string file = checked_file_for(edge.name);
    if (positions_.contains(lower_case(file)) || os::is_stream(folder_ / file)) {
      os::write_atomically(folder_ / file, tensor_proto(edge.name, value));
    } else {
      unlisted_.emplace_back(folder_ / file).write({tensor_proto(edge.name, value)});
    }
    const size_t position = positions_.emplace(lower_case(file), entries_.size()).first->second;
    entries_[position] = {{"name", edge.name},      {"provider", provider_},
                          {"file", file},           {"type", format_as(value.type())},
                          {"shape", value.shape()}, {"node", edge.producer}};
  }

  void commit() override {
    const Json index = {{"format", kIndexFormat}, {"version", kIndexVersion}, {"tensors", entries_}};
    os::write_atomically(index_path(), index.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
    for (const os::Draft& draft : unlisted_) draft.publish();
    abandon();
  }

  void abandon() noexcept override {
    unlisted_.clear();
    lock_.reset();
  }

 private:
  std::filesystem::path index_path() const { return folder_ / "index.json"; }

  // Afresh each time, because other sessions and processes may share the folder.
  void read_index() {
    entries_ = read_entries();
    // Reading it has shown that it is ours.
    outputs_.check(index_path(), {"an index", [](const std::filesystem::path&) { return true; }});
    positions_.clear();
    for (size_t i = 0; i < entries_.size(); ++i) positions_[lower_case(entries_[i].value("file", ""))] = i;
  }

  Json read_entries() const {
    if (!std::filesystem::is_regular_file(index_path()) || std::filesystem::is_empty(index_path()))
      return Json::array();
    Json index = Json::parse(std::ifstream(index_path()), nullptr, /*allow_exceptions=*/false);
    if (!index.is_object() || index["format"] != kIndexFormat || index["version"] != kIndexVersion ||
        !index["tensors"].is_array()) {
      fail("'{}' is not the index of a version {} dump. Remove it, or choose another folder", text_of(index_path()),
           kIndexVersion);
    }
    return index["tensors"];
  }

  // ONNX Runtime's name for the file, with a number if another value has that already.
  std::string file_for(const std::string& name) {
    for (int count = 1; !files_.contains(name); ++count) {
      const std::string file = value_file_name(prefix_ + name, count, suffix_);
      const auto taken = positions_.find(lower_case(file));
      if (taken == positions_.end() ||
          (entries_[taken->second]["name"] == name && entries_[taken->second]["provider"] == provider_)) {
        files_[name] = file;
      }
    }
    return files_[name];
  }

  std::string checked_file_for(const std::string& name) {
    std::string file = file_for(name);
    const auto is_dumped = [&](const std::filesystem::path& path) {
      return positions_.contains(lower_case(file)) && is_tensor_proto_of(path, name);
    };
    outputs_.check(folder_ / file, {"a value of a dump", is_dumped});
    return file;
  }

  const Outputs& outputs_;
  const std::filesystem::path folder_;
  const std::string provider_, prefix_, suffix_;
  std::map<std::string, std::string> files_;
  std::optional<os::FolderLock> lock_;
  std::set<std::string> written_;
  // They appear only once the index lists them, or an interrupted run would leave files that pass for the user's.
  std::deque<os::Draft> unlisted_;
  Json entries_;
  // By file name in lower case, since some file systems ignore case.
  std::map<std::string, size_t> positions_;
};

}  // namespace

std::string value_file_name(const std::string& name, int count, const std::string& suffix) {
  // No cleaned name holds a '-'.
  const bool is_reserved = os::is_reserved_name(cleaned(name) + suffix);
  const std::string number = count == 1 && !is_reserved ? "" : fmt::format("-{}", count);
  return cleaned(name).substr(0, kLongestStem) + number + suffix + ".tensorproto";
}

std::unique_ptr<Store> file_store(const Settings& settings, const std::string& provider, const Outputs& outputs) {
  return std::make_unique<FileStore>(settings, provider, outputs);
}

}  // namespace hexglass::dump
