#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace hexglass::dump {

// ORT_DEBUG_NODE_IO_NAME_FILTER is node_io_name_filter as a provider option.
constexpr const char* kVariablePrefix = "ORT_DEBUG_NODE_IO_";
constexpr const char* kOptionPrefix = "node_io_";

enum class Source { variables, options };

enum class Destination { standard_output, files, sqlite };

struct Settings {
  Source source = Source::variables;
  bool shapes = true;
  bool placement = true;
  bool input_data = false;
  bool output_data = false;
  bool statistics = false;
  bool half_overflow = false;
  int overflow_threshold = 50000;
  std::vector<std::string> names;
  std::vector<std::string> op_types;
  Destination destination = Destination::standard_output;
  std::filesystem::path folder = ".";
  bool appends_rank = false;
  bool prepends_provider = false;
  std::string database_prefix = "execution-trace";
  bool all_nodes_to_files = false;
  int snippet_threshold = 200;
  int snippet_edge_items = 3;

  // "ORT_DEBUG_NODE_IO_* variables"
  std::string source_text() const;
  bool selects(const Node& node) const;
  // Statistics cover the sides whose data is dumped, or both if neither is.
  bool reads_inputs() const { return input_data || (statistics && !output_data); }
  bool reads_outputs() const { return output_data || (statistics && !input_data); }
  // The values of `node` whose contents the dump needs.
  std::vector<ValueId> values_to_read(const Node& node) const;
};

// From the variables or options that start with their prefix, by the rest of their names. Nothing if there are none.
std::optional<Settings> parse_settings(const std::map<std::string, std::string>& entries,
                                       Source source = Source::variables);

}  // namespace hexglass::dump
