#include "precompiled/binary_file.h"

#include <algorithm>
#include <map>

#include "base/os.h"
#include "base/text.h"
#include "qnn/compiled_graph.h"

namespace hexglass {
namespace {

// Linking protobuf would clash with the host's, and would read the weights that this steps over.
uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes[0]);
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

// The strings or messages in one field of a message, up to the first bytes that make no sense.
std::vector<std::string_view> field_contents(std::string_view message, uint64_t field) {
  enum WireType : uint64_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };
  std::vector<std::string_view> contents;
  while (!message.empty()) {
    const uint64_t key = take_varint(message), type = key & 7;
    if (key >> 3 == 0 || (type > sized && type != fixed32)) break;
    const uint64_t number = type == fixed64 ? 8 : type == fixed32 ? 4 : take_varint(message);
    const uint64_t size = type == varint ? 0 : number;
    if (size > message.size()) break;
    if (type == sized && key >> 3 == field) contents.push_back(message.substr(0, size));
    message.remove_prefix(size);
  }
  return contents;
}

std::string_view field_text(std::string_view message, uint64_t field) {
  const std::vector<std::string_view> contents = field_contents(message, field);
  return contents.empty() ? "" : contents.back();
}

// The text attributes of each EPContext node in a serialised model.
std::vector<std::map<std::string_view, std::string_view>> stored_context_nodes(std::string_view model) {
  constexpr uint64_t kGraph = 7, kNode = 1, kOpType = 4, kAttribute = 5, kName = 1, kText = 4;
  std::vector<std::map<std::string_view, std::string_view>> nodes;
  for (const std::string_view node : field_contents(field_text(model, kGraph), kNode)) {
    if (field_text(node, kOpType) != "EPContext") continue;
    auto& attributes = nodes.emplace_back();
    for (const std::string_view attribute : field_contents(node, kAttribute))
      attributes[field_text(attribute, kName)] = field_text(attribute, kText);
  }
  return nodes;
}

void add_owners_beside(const std::filesystem::path& binary, std::vector<BinaryOwner>& owners) {
  constexpr size_t kLongestPath = 4096;
  const std::string name = text_of(binary.filename()), stem = name.substr(0, name.rfind("_qnn.bin"));
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(binary.parent_path(), error)) {
    const std::filesystem::path& path = file.path();
    if (lower_case(text_of(path.extension())) != ".onnx" && !text_of(path.filename()).starts_with(stem)) continue;
    // A model begins with its IR version.
    if (!file.is_regular_file(error) || !file_begins_with(path, "\x08")) continue;
    const Bytes model = os::map_file(path);
    for (auto& attributes : stored_context_nodes(model.text())) {
      const std::string_view named = attributes["ep_cache_context"];
      if (named.size() > kLongestPath ||
          !std::filesystem::equivalent(path.parent_path() / path_of(named), binary, error))
        continue;
      owners.push_back({path, attributes["notes"].find(R"("checksum")") == std::string_view::npos});
    }
  }
}

}  // namespace

// An archive for several chips is a ZIP file.
Purpose binary_purpose() {
  return {"a context binary", [](const std::filesystem::path& path) {
            return (file_begins_with(path, std::string(3, '\0')) || file_begins_with(path, "PK")) &&
                   qnn::has_our_op_names(path);
          }};
}

std::vector<BinaryOwner> owners_of(const std::filesystem::path& binary) {
  std::vector<BinaryOwner> owners;
  if (!std::filesystem::is_regular_file(binary) || std::filesystem::is_empty(binary)) return owners;
  add_owners_beside(std::filesystem::absolute(binary), owners);
  if (std::filesystem::is_symlink(binary)) add_owners_beside(os::link_target(binary), owners);
  return owners;
}

}  // namespace hexglass
