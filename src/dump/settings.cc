#include "dump/settings.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/os.h"
#include "base/parse.h"
#include "base/text.h"

namespace hexglass::dump {
namespace {

using Setter = std::function<void(const std::string&)>;

Destination destination_named(const std::string& value) {
  const std::string word = parse_choice(value, {"stdout", "files", "sqlite"});
  return word == "files" ? Destination::files : word == "sqlite" ? Destination::sqlite : Destination::standard_output;
}

std::map<std::string, Setter> setters_for(Settings& settings) {
  const auto flag = [](bool& field) { return [&field](const std::string& value) { field = parse_flag(value); }; };
  const auto list = [](std::vector<std::string>& field) {
    return [&field](const std::string& value) { field = split(value, ';'); };
  };
  const auto number = [](int& field, int low, int high) {
    return [&field, low, high](const std::string& value) { field = parse_number(value, low, high); };
  };
  return {
      {"DUMP_SHAPE_DATA", flag(settings.shapes)},
      {"DUMP_NODE_PLACEMENT", flag(settings.placement)},
      {"DUMP_INPUT_DATA", flag(settings.input_data)},
      {"DUMP_OUTPUT_DATA", flag(settings.output_data)},
      {"DUMP_STATISTICS_DATA", flag(settings.statistics)},
      {"DUMP_HALF_CONVERSION_OVERFLOW", flag(settings.half_overflow)},
      {"HALF_OVERFLOW_THRESHOLD", number(settings.overflow_threshold, 1, 65504)},
      {"NAME_FILTER", list(settings.names)},
      {"OP_TYPE_FILTER", list(settings.op_types)},
      {"DUMP_DATA_DESTINATION", [&](const std::string& value) { settings.destination = destination_named(value); }},
      {"OUTPUT_DIR", [&](const std::string& value) { settings.folder = os::expand_home(value); }},
      {"APPEND_RANK_TO_FILE_NAME", flag(settings.appends_rank)},
      {"PREPEND_EP_TO_FILE_NAME", flag(settings.prepends_provider)},
      {"SQLITE_DB_PREFIX",
       [&](const std::string& value) { settings.database_prefix = text_of(os::expand_home(value)); }},
      {"DUMPING_DATA_TO_FILES_FOR_ALL_NODES_IS_OK", flag(settings.all_nodes_to_files)},
      {"SNIPPET_THRESHOLD", number(settings.snippet_threshold, 0, INT32_MAX)},
      {"SNIPPET_EDGE_ITEMS", number(settings.snippet_edge_items, 0, INT32_MAX)},
  };
}

}  // namespace

std::string Settings::source_text() const {
  return source == Source::variables ? fmt::format("{}* variables", kVariablePrefix)
                                     : fmt::format("{}* options", kOptionPrefix);
}

bool Settings::selects(const Node& node) const {
  const auto passes = [](const std::vector<std::string>& filter, std::string_view text) {
    return filter.empty() || std::ranges::count(filter, trimmed(text)) > 0;
  };
  return passes(names, node.name) && passes(op_types, node.op_type);
}

std::vector<ValueId> Settings::values_to_read(const Node& node) const {
  std::vector<ValueId> values;
  if (!selects(node)) return values;
  if (reads_inputs()) values = node.inputs;
  if (reads_outputs()) values.insert(values.end(), node.outputs.begin(), node.outputs.end());
  std::erase(values, kAbsent);
  return values;
}

std::optional<Settings> parse_settings(const std::map<std::string, std::string>& entries, Source source) {
  if (entries.empty()) return std::nullopt;
  Settings settings{.source = source};
  const bool are_options = source == Source::options;
  const auto spelled = [&](const std::string& name) { return are_options ? lower_case(name) : name; };
  const char* prefix = are_options ? kOptionPrefix : kVariablePrefix;
  std::map<std::string, Setter> setters;
  for (const auto& [name, setter] : setters_for(settings)) setters.emplace(spelled(name), setter);
  for (const auto& [name, value] : entries) {
    const std::string subject =
        are_options ? fmt::format("The option '{}{}'", prefix, name) : fmt::format("The variable {}{}", prefix, name);
    if (!setters.contains(name)) {
      std::vector<std::string> known;
      for (const auto& entry : setters) known.push_back(entry.first);
      fail("{} is unknown.{}", subject, did_you_mean(name, known));
    }
    try {
      setters.at(name)(value);
    } catch (const Error& error) {
      fail("{} cannot be '{}': {}", subject, value, error.what());
    }
  }
  settings.statistics = settings.statistics || settings.half_overflow;
  const bool writes_files = settings.destination == Destination::files && (settings.input_data || settings.output_data);
  if (writes_files && settings.names.empty() && settings.op_types.empty() && !settings.all_nodes_to_files) {
    fail("Dumping every node to files can fill a disk. Set {0}{1} or {0}{2}, or confirm with {0}{3}=1.", prefix,
         spelled("NAME_FILTER"), spelled("OP_TYPE_FILTER"), spelled("DUMPING_DATA_TO_FILES_FOR_ALL_NODES_IS_OK"));
  }
  return settings;
}

}  // namespace hexglass::dump
