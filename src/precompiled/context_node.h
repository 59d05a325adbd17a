// The attributes of an EPContext node, as onnxruntime-qnn writes and reads them; docs/deployment.md has the format.
#pragma once

#include <filesystem>

#include "base/bytes.h"
#include "graph/graph.h"
#include "planner/watch.h"

namespace hexglass {

// What Hexglass adds, in an attribute that onnxruntime-qnn ignores.
struct ContextNotes {
  // Of the binary that this node holds or names. Unknown while a sharing group is open.
  std::optional<uint64_t> size;
  std::string checksum;
  // The float32 outputs that do not go through FP16.
  std::vector<std::string> exact_outputs;
  std::optional<Watch> watch;
};

struct ContextNode {
  std::string name;
  std::string partition_name;
  // Whether it holds or names a binary. The graph of any other node is in the binary of such a one.
  bool is_main = true;
  bool is_embedded = true;
  // The binary, or its file's name.
  Bytes content;
  uint64_t spill_fill_bytes = 0;
  bool has_several_chips = false;
  std::string sdk_version;
  // The node's name for a value, by the binary's.
  std::map<std::string, std::string> value_names;
  ContextNotes notes;

  // Nothing for a node of another kind, or of another vendor's provider. The content is a view of the node's.
  static std::optional<ContextNode> read(const Node& node);
  std::map<std::string, std::variant<int64_t, Bytes>> attributes() const;
};

bool is_context_node(const Node& node);
// That no provider has yet.
bool has_context_nodes(const Graph& graph);

// The file that a node names. Fails with a clause if that is not within `folder`.
std::filesystem::path file_within(const std::filesystem::path& folder, std::string_view name);

}  // namespace hexglass
