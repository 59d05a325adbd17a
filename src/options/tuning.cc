#include "options/tuning.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "graph/sizes.h"
#include "passes/table.h"

namespace hexglass {
namespace {

constexpr int kTuningVersion = 1;

int whole_field(const nlohmann::json& object, const char* key, int most) {
  const nlohmann::json& field = object.at(key);
  if (!field.is_number_integer() || field < 0 || field > most)
    fail("its '{}' must be a whole number from 0 to {}.", key, most);
  return field.get<int>();
}

}  // namespace

std::set<std::string> rewrites_called(const std::vector<std::string>& names) {
  std::vector<std::string> known;
  for (const SpeedRewrite& rewrite : speed_rewrites()) known.emplace_back(rewrite.name);
  std::set<std::string> chosen;
  for (const std::string& name : names) {
    const std::string word = lower_case(trimmed(name));
    if (word == "all") {
      chosen.insert(known.begin(), known.end());
    } else if (std::ranges::count(known, word) > 0) {
      chosen.insert(word);
    } else {
      fail("there is no rewrite '{}'.{} They are {}.", name, did_you_mean(word, known), fmt::join(known, ", "));
    }
  }
  return chosen;
}

Tuning parse_tuning(std::string_view text) try {
  constexpr size_t kLargestFile = 1 << 16;
  constexpr int kMostPieces = 1024;
  if (text.size() > kLargestFile)
    fail("a tuning file has at most {} bytes, and this has {}.", kLargestFile, text.size());
  const auto json = nlohmann::json::parse(text);
  if (!json.is_object() || !json.contains("format") || json["format"] != "hexglass-tuning")
    fail("it is no file of `hexglass tune`.");
  if (const int version = whole_field(json, "version", INT32_MAX); version != kTuningVersion) {
    fail("its format has version {}, and this Hexglass reads version {}. Upgrade, or tune again.", version,
         kTuningVersion);
  }
  const nlohmann::json& choices = json.at("choices");
  const std::vector<std::string> keys = {"optimization_mode", "disable_rewrites", "heads_per_group", "rows"};
  for (const auto& choice : choices.items()) {
    if (std::ranges::count(keys, choice.key()) == 0)
      fail("it has the unknown choice '{}'.{}", choice.key(), did_you_mean(choice.key(), keys));
  }
  Tuning tuning{.soc_model = whole_field(json, "soc_model", INT32_MAX)};
  for (const auto& text : json.at("fingerprints").get<std::vector<std::string>>())
    tuning.fingerprints.insert(lower_case(trimmed(text)));
  if (!choices.at("optimization_mode").is_null())
    tuning.optimization_mode = whole_field(choices, "optimization_mode", 3);
  tuning.speed = {rewrites_called(choices.at("disable_rewrites").get<std::vector<std::string>>()),
                  whole_field(choices, "heads_per_group", kMostPieces), whole_field(choices, "rows", kMostPieces)};
  return tuning;
} catch (const nlohmann::json::exception& error) {
  fail("the file is not the JSON that `hexglass tune` writes: {}.", error.what());
}

std::string fingerprint_of(const Graph& graph) {
  static const std::set<std::string> kFleeting = {
      "Add",    "Cast",     "Concat", "DequantizeLinear", "Div",      "Expand",
      "Gather", "Identity", "Mul",    "QuantizeLinear",   "Reshape",  "Shape",
      "Slice",  "Squeeze",  "Sub",    "Transpose",        "Unsqueeze"};
  std::set<std::string> parts;
  for (const Node& node : graph.nodes) {
    if (!kFleeting.contains(node.op_type)) parts.insert(node.op_type == "Gemm" ? "MatMul" : node.op_type);
  }
  for (const GraphValue& value : graph.values) {
    if (value.producer != kAbsent) continue;
    if (!value.constant) parts.insert(value.name + value.describe());
    if (value.constant && value.constant->size() > kLongestShape) parts.insert(hexadecimal(value.constant->digest()));
  }
  return hexadecimal(digest_of(fmt::format("{}", fmt::join(parts, " "))));
}

}  // namespace hexglass
