#pragma once

#include "compiler/plan.h"
#include "compiler/settings.h"
#include "precompiled/context_node.h"
#include "precompiled/sharing.h"

namespace hexglass {

struct ExportTarget {
  qnn::Chip chip;
  int vtcm_mb;
};

struct ExportSettings {
  bool embeds = false;
  std::string node_name_prefix;
  bool records_spill_fill = false;
  bool joins_group = false;
  bool closes_group = false;
  // The first is the session's own. Several make an archive with a binary for each.
  std::vector<ExportTarget> targets;
};

// Turns a session's partitions into EPContext nodes and their binaries.
class Exporter {
 public:
  Exporter(ExportSettings settings, CompilerSettings compiler, Sharing& sharing)
      : settings_(std::move(settings)), compiler_(std::move(compiler)), sharing_(sharing) {}
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;

  // One node for each partition. An external binary is written beside `model`, and named after it.
  std::vector<ContextNode> write(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                                 const std::vector<Partition>& partitions, const std::filesystem::path& model);
  // ONNX Runtime keeps only the nodes that it was given last, so there can be no second call.
  bool has_written() const { return has_written_; }
  // Writes the open group's binary, if this session is its last.
  void close_group(const Log& log, const std::filesystem::path& model);

 private:
  void compile_into(const Log& log, const std::shared_ptr<qnn::Context>& context,
                    const std::vector<Partition>& partitions, int vtcm_mb) const;
  Bytes own_binary(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                   const std::vector<Partition>& partitions) const;
  // Gives the name of the group's file.
  std::string add_to_group(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                           const std::vector<Partition>& partitions, const std::string& file_name);

  ExportSettings settings_;
  CompilerSettings compiler_;
  Sharing& sharing_;
  bool has_written_ = false;
};

}  // namespace hexglass
