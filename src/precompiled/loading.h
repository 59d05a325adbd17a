#pragma once

#include "compiler/settings.h"
#include "planner/build.h"
#include "precompiled/context_node.h"
#include "precompiled/sharing.h"

namespace hexglass {

// The EPContext nodes of a graph, and their binaries. Whatever is wrong with them is an InvalidModel.
class PrecompiledModel {
 public:
  // Reads what the binaries say of themselves, and loads none. `folder` holds their files.
  PrecompiledModel(const Log& log, const qnn::System& system, const Graph& graph, const std::filesystem::path& folder);

  std::vector<BinaryRecord> binaries() const;
  // The chip that the first binary was compiled for, if Hexglass knows it.
  std::optional<qnn::Chip> chip() const;

  // Each node becomes a partition. With `sharing`, a file that another session has loaded is not loaded again.
  Build load(const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const CompilerSettings& settings,
             Sharing* sharing) const;

 private:
  struct Payload {
    // The first node that names it.
    NodeId node;
    // Empty if it is inside the model.
    std::filesystem::path file;
    // One for each chip.
    std::vector<qnn::Binary> binaries;
    // What holds them, unless it is just one binary.
    Bytes archive;
  };

  std::string subject(const Payload& payload) const;
  void add_payload(const Log& log, const qnn::System& system, NodeId id, const std::filesystem::path& folder);
  const qnn::Binary& binary_for(const Log& log, const Payload& payload, const qnn::Chip& chip) const;
  // The payload that has the node's graph, by position, and that graph.
  std::pair<size_t, const qnn::StoredGraph*> find_graph(NodeId id, const std::vector<const qnn::Binary*>& chosen) const;
  std::shared_ptr<qnn::Context> load_context(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                                             const CompilerSettings& settings, const Payload& payload,
                                             const qnn::Binary& binary,
                                             const std::shared_ptr<qnn::SpillFillGroup>& group) const;
  std::vector<std::shared_ptr<qnn::Context>> load_contexts(const Log& log,
                                                           const std::shared_ptr<const qnn::Backend>& backend,
                                                           const CompilerSettings& settings, Sharing* sharing,
                                                           const std::vector<const qnn::Binary*>& chosen) const;

  const Graph& graph_;
  std::map<NodeId, ContextNode> nodes_;
  std::vector<Payload> payloads_;
  // For the main nodes.
  std::map<NodeId, size_t> payload_of_;
};

}  // namespace hexglass
