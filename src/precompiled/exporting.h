#pragma once

#include "base/outputs.h"
#include "compiler/compilation.h"
#include "planner/build.h"
#include "precompiled/context_node.h"
#include "precompiled/sharing.h"

namespace hexglass {

struct ExportSettings {
  bool embeds = false;
  std::string node_name_prefix;
  bool records_spill_fill = false;
  bool joins_group = false;
  bool closes_group = false;
  // The first is the session's own. Several make an archive with a binary for each.
  std::vector<Target> targets;
};

struct ExportPaths {
  // The model is for ONNX Runtime to write. In a group, the binary takes the name of the first model's.
  std::filesystem::path model, binary;
};

// Turns a session's partitions into EPContext nodes and their binaries.
class Exporter {
 public:
  Exporter(ExportSettings settings, CompilerSettings compiler, Sharing& sharing, std::shared_ptr<Outputs> outputs)
      : settings_(std::move(settings)),
        compiler_(std::move(compiler)),
        sharing_(sharing),
        outputs_(std::move(outputs)) {}
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;

  // Fails if writing would lose a file. Call it before compiling.
  void check(const ExportPaths& paths) const;
  // One node for each partition. An external binary is written too.
  std::vector<ContextNode> write(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                                 const std::vector<BuiltPartition>& partitions, const ExportPaths& paths);
  // ONNX Runtime keeps only the nodes that it was given last, so there can be no second call.
  bool has_written() const { return has_written_; }
  // Writes the open group's binary, if this session is its last.
  void close_group(const Log& log, const ExportPaths& paths);

 private:
  // Gives the binary, if it `makes_binary`.
  Bytes add_graphs(const Log& log, const std::shared_ptr<qnn::Context>& context,
                   const std::vector<BuiltPartition>& partitions, const Target& target, bool makes_binary) const;
  Bytes own_binary(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                   const std::vector<BuiltPartition>& partitions) const;
  // Gives the name of the group's file.
  std::string add_to_group(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                           const std::vector<BuiltPartition>& partitions, const ExportPaths& paths);
  // `group` is null unless this session joins one that is open.
  void check_binary(const ExportPaths& paths, const Sharing::Group* group) const;
  void write_binary(const ExportPaths& paths, const Sharing::Group* group, const Bytes& binary) const;

  ExportSettings settings_;
  CompilerSettings compiler_;
  Sharing& sharing_;
  std::shared_ptr<Outputs> outputs_;
  bool has_written_ = false;
};

}  // namespace hexglass
