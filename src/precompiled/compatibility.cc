#include "precompiled/compatibility.h"

#include <algorithm>

#include "base/parse.h"
#include "base/text.h"

namespace hexglass {
namespace {

// Up to the first piece that is no number.
std::vector<int> numbers_in(std::string_view text, char separator) {
  std::vector<int> numbers;
  for (const std::string& piece : split(text.substr(text.starts_with('v') ? 1 : 0), separator)) {
    const std::optional<int> number = whole_number(piece);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

std::vector<int> release_of(std::string_view version) {
  std::vector<int> numbers = numbers_in(version, '.');
  numbers.resize(3);
  return numbers;
}

}  // namespace

std::string compatibility_text(const qnn::Backend& backend, const std::vector<Target>& targets) {
  std::vector<int> generations, chips, memories;
  for (const Target& target : targets) {
    generations.push_back(target.chip.arch);
    chips.push_back(target.chip.soc_model);
    memories.push_back(target.vtcm_mb);
  }
  const qnn::api::Version api = backend.library().provider().backend_version;
  return fmt::format("v2:{}:{}:{}.{}.{}:{}:{}:{}:0", static_cast<int>(backend.library().id()),
                     fmt::join(release_of(backend.build_id()), "."), api.major, api.minor, api.patch,
                     fmt::join(generations, ","), fmt::join(chips, ","), fmt::join(memories, ","));
}

Compatibility judge_compatibility(std::string_view text, std::string_view build_id,
                                  const std::optional<qnn::Chip>& chip) {
  // Version 1 has no tag, and the generation is its fifth field as well.
  const std::vector<std::string> fields = split(text, ':');
  const size_t first = text.starts_with("v2:") ? 1 : 0;
  if (fields.size() < 6 || !whole_number(fields[first])) return Compatibility::unknown;
  const std::vector<int> generations = numbers_in(fields[4], ',');
  if (generations.empty()) return Compatibility::unknown;

  const std::vector<int> compiled_with = release_of(fields[first + 1]), installed = release_of(build_id);
  if (whole_number(fields[first]) != static_cast<int>(qnn::api::BackendId::htp) || compiled_with > installed ||
      (chip && std::ranges::min(generations) > chip->arch)) {
    return Compatibility::unsupported;
  }
  const bool is_for_chip = !chip || std::ranges::count(generations, chip->arch) > 0;
  return is_for_chip && compiled_with == installed ? Compatibility::best : Compatibility::runs;
}

}  // namespace hexglass
