// For libFuzzer: `make fuzz`. The first byte picks a parser, which may throw std::exception and do nothing worse.
#include <unistd.h>

#include "base/os.h"
#include "base/text.h"
#include "compiler/cache.h"
#include "dump/settings.h"
#include "options/options.h"
#include "precompiled/compatibility.h"
#include "precompiled/context_node.h"

namespace hexglass {
namespace {

// One for each line of the form key=value.
std::map<std::string, std::string> entries_in(std::string_view text, const std::string& prefix = "") {
  std::map<std::string, std::string> entries;
  for (const std::string& line : split(text, '\n')) {
    const size_t equals = std::min(line.find('='), line.size());
    entries[(line.starts_with("ep.") ? "" : prefix) + line.substr(0, equals)] =
        line.substr(std::min(equals + 1, line.size()));
  }
  return entries;
}

const std::filesystem::path& scratch() {
  static const auto kFolder = std::filesystem::temp_directory_path() / fmt::format("hexglass-fuzz-{}", getpid());
  return kFolder;
}

void read_options(std::string_view text) {
  std::map<std::string, std::string> entries = entries_in(text, "ep.qnn.");
  // These two name files, and get the input as theirs.
  for (const char* key : {"ep.qnn.op_affinity", "ep.qnn.tuning_path"}) {
    if (!entries.contains(key)) continue;
    os::write_atomically(scratch() / "named", entries[key]);
    entries[key] = scratch() / "named";
  }
  parse_options(entries, "QNN");
}

void read_context_node(std::string_view text) {
  Node node{.op_type = "EPContext", .domain = "com.microsoft", .attributes = {{"source", "QNN"}}};
  for (const auto& [key, value] : entries_in(text)) {
    node.attributes[key] = value.starts_with('#') ? Attribute(int64_t{std::atoll(value.c_str() + 1)}) : value;
  }
  ContextNode::read(node);
}

// With a checksum that holds, so that the header is read too.
void read_cache_entry(std::string_view text) {
  const CacheEntry entry({scratch()}, {});
  const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
  const std::string checksum = hexadecimal(digest_of(text.substr(0, end))) + hexadecimal(digest_of(text.substr(end)));
  os::write_atomically(entry.path(), text.starts_with('{') ? fmt::format("{}\n{}", checksum, text) : std::string(text));
  entry.read();
}

void parse(uint8_t kind, std::string_view text) {
  switch (kind % 6) {
    case 0: return read_options(text);
    case 1: return read_context_node(text);
    case 2: return read_cache_entry(text);
    case 3: return (void)dump::parse_settings(entries_in(text));
    case 4: return (void)parse_tuning(text);
    default: return (void)judge_compatibility(std::string(text), "v2.51.0", qnn::default_chip());
  }
}

}  // namespace
}  // namespace hexglass

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  if (size > 1) hexglass::parse(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
} catch (const std::exception&) {
  return 0;
}
