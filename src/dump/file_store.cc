// One TensorProto file for each value, and an index that tells which file holds which.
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
  FileStore(const Settings& settings, const std::string& provider)
      : folder_(std::filesystem::absolute(settings.folder)),
        provider_(short_name(provider)),
        prefix_(settings.prepends_provider ? provider_ + "_" : ""),
        suffix_((settings.appends_rank ? rank_suffix() : "") + ".tensorproto") {}

  // The index is read afresh, because other sessions and processes may share the folder.
  void begin(int64_t /*step*/) override {
    lock_.emplace(folder_);
    written_.clear();
    entries_ = read_entries();
    positions_.clear();
    for (size_t i = 0; i < entries_.size(); ++i) positions_[lower_case(entries_[i].value("file", ""))] = i;
  }

  void put(const DumpedNode& /*node*/, const Edge& edge, bool /*is_input*/, const Constant& value) override {
    if (!written_.insert(edge.name).second) return;
    const std::string file = file_for(edge.name);
    os::write_atomically(folder_ / file, tensor_proto(edge.name, value));
    const size_t position = positions_.emplace(lower_case(file), entries_.size()).first->second;
    entries_[position] = {{"name", edge.name},      {"provider", provider_},
                          {"file", file},           {"type", format_as(value.type())},
                          {"shape", value.shape()}, {"node", edge.producer}};
  }

  void commit() override {
    const Json index = {{"format", kIndexFormat}, {"version", kIndexVersion}, {"tensors", entries_}};
    os::write_atomically(index_path(), index.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
    lock_.reset();
  }

  void abandon() noexcept override { lock_.reset(); }

 private:
  std::filesystem::path index_path() const { return folder_ / "index.json"; }

  Json read_entries() const {
    if (!std::filesystem::exists(index_path())) return Json::array();
    Json index = Json::parse(std::ifstream(index_path()), nullptr, /*allow_exceptions=*/false);
    if (!index.is_object() || index["format"] != kIndexFormat || index["version"] != kIndexVersion ||
        !index["tensors"].is_array()) {
      fail("'{}' is not the index of a version {} dump. Remove it, or choose another folder", index_path().string(),
           kIndexVersion);
    }
    return index["tensors"];
  }

  // ONNX Runtime's name for the file, with a number if another value has that already. No cleaned name holds a '-'.
  std::string file_for(const std::string& name) {
    const std::string stem = cleaned(prefix_ + name).substr(0, kLongestStem);
    for (int count = 1; !files_.contains(name); ++count) {
      const std::string file = (count == 1 ? stem : fmt::format("{}-{}", stem, count)) + suffix_;
      const auto taken = positions_.find(lower_case(file));
      if (taken == positions_.end() ||
          (entries_[taken->second]["name"] == name && entries_[taken->second]["provider"] == provider_)) {
        files_[name] = file;
      }
    }
    return files_[name];
  }

  const std::filesystem::path folder_;
  const std::string provider_, prefix_, suffix_;
  std::map<std::string, std::string> files_;
  std::optional<os::FolderLock> lock_;
  std::set<std::string> written_;
  Json entries_;
  // By file name in lower case, since some file systems ignore case.
  std::map<std::string, size_t> positions_;
};

}  // namespace

std::unique_ptr<Store> file_store(const Settings& settings, const std::string& provider) {
  return std::make_unique<FileStore>(settings, provider);
}

}  // namespace hexglass::dump
