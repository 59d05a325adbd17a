#include "precompiled/exporting.h"

#include <algorithm>

#include "base/text.h"
#include "precompiled/binary_file.h"

namespace hexglass {
namespace {

void while_saving(const std::function<void()>& step) try { step(); } catch (const std::runtime_error& error) {
  fail(ErrorCause::file, "Hexglass cannot save the precompiled model: {}.", error.what());
}

std::filesystem::path binary_path(const ExportPaths& paths, const Sharing::Group* group) {
  return group != nullptr ? paths.binary.parent_path() / path_of(group->file_name) : paths.binary;
}

// Placement has asked only about the session's own chip.
void check_ops_for(const Log& log, const qnn::Backend& backend, const BuiltPartition& partition) {
  const qnn::BackendValidator validator(log, backend);
  const Program& program = *partition.compiled.program;
  for (size_t index = 0; index < program.ops.size(); ++index) {
    if (!validator.objection(program, program.ops[index])) continue;
    const OpRecord& op = partition.plan.ops[index];
    throw Error(
        fmt::format("HTP refuses {} of {} for {}. Keep that on the CPU with cpu_nodes, or compile for this chip apart.",
                    op.type, quoted_list(op.origin, 3), backend.chip().label()),
        {.cause = ErrorCause::refused, .nodes = op.origin});
  }
}

}  // namespace

void Exporter::check(const ExportPaths& paths) const {
  const std::lock_guard lock(sharing_.mutex);
  while_saving([&] {
    outputs_->check_is_no_input(paths.model);
    if (settings_.embeds) return;
    check_binary(paths, settings_.joins_group && sharing_.open_group ? &*sharing_.open_group : nullptr);
  });
}

void Exporter::check_binary(const ExportPaths& paths, const Sharing::Group* group) const {
  const std::filesystem::path binary = binary_path(paths, group);
  outputs_->check(binary, binary_purpose());
  std::vector replaced = group != nullptr ? group->models : std::vector<std::filesystem::path>();
  replaced.push_back(paths.model);
  for (const BinaryOwner& owner : owners_of(binary)) {
    // A later session of this group may yet replace it.
    if (owner.may_be_of_group && settings_.joins_group && !settings_.closes_group) continue;
    std::error_code missing;
    const auto is_owner = [&](const auto& model) { return std::filesystem::equivalent(model, owner.model, missing); };
    if (std::ranges::any_of(replaced, is_owner)) continue;
    fail("'{}' is the binary of another model, '{}'; remove that, or choose another name with ep.context_file_path",
         text_of(binary), text_of(owner.model));
  }
}

void Exporter::write_binary(const ExportPaths& paths, const Sharing::Group* group, const Bytes& binary) const {
  while_saving([&] {
    check_binary(paths, group);
    outputs_->write(binary_path(paths, group), binary_purpose(), binary.text());
  });
}

Bytes Exporter::add_graphs(const Log& log, const std::shared_ptr<qnn::Context>& context,
                           const std::vector<BuiltPartition>& partitions, const Target& target,
                           bool makes_binary) const {
  qnn::GraphOptions options = compiler_.graph;
  options.vtcm_mb = target.vtcm_mb;
  std::vector<NamedProgram> programs;
  for (const auto& [plan, compiled] : partitions)
    programs.push_back({plan.name, compiled.program.get(), plan.optimization_mode});
  const Compilation result = compile_into(log, context, options, programs, makes_binary);
  if (!result.failure) return result.binary;
  const std::vector<std::string>& nodes = partitions[result.graphs.size()].plan.node_names;
  throw result.failure->explained(
      fmt::format("HTP cannot compile the partition of {} for {}. Compile for that chip alone to find the node.",
                  quoted_list(nodes, 3), target.chip.label()),
      {.nodes = nodes});
}

Bytes Exporter::own_binary(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                           const std::vector<BuiltPartition>& partitions) const {
  if (settings_.targets.size() == 1) {
    if (partitions.size() == 1) return partitions[0].compiled.binary;
    const auto context = std::make_shared<qnn::Context>(log, backend, compiler_.context);
    return add_graphs(log, context, partitions, settings_.targets[0], /*makes_binary=*/true);
  }
  const qnn::Owned archive = backend->system().new_archive(log);
  for (const Target& target : settings_.targets) {
    const std::shared_ptr<const qnn::Backend> other = backend->for_chip(log, target.chip);
    for (const BuiltPartition& each : partitions) check_ops_for(log, *other, each);
    const auto context = std::make_shared<qnn::Context>(log, other, compiler_.context);
    add_graphs(log, context, partitions, target, /*makes_binary=*/false);
    context->add_to_archive(log, archive);
  }
  return backend->system().archive_bytes(log, archive);
}

std::string Exporter::add_to_group(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                                   const std::vector<BuiltPartition>& partitions, const ExportPaths& paths) {
  const std::lock_guard lock(sharing_.mutex);
  std::optional<Sharing::Group>& open = sharing_.open_group;
  if (open && open->context->backend().chip().soc_model != backend->chip().soc_model) {
    fail("The open group of ep.share_ep_contexts is for {}, and this session is for {}.",
         open->context->backend().chip().label(), backend->chip().label());
  }
  for (const BuiltPartition& each : partitions) {
    if (!open || !open->graph_names.contains(each.plan.name)) continue;
    fail(
        "The open group of ep.share_ep_contexts has a graph '{}' already. ONNX Runtime derives that name from the "
        "model's "
        "file name, or else from the names inside it, so give each model a file of its own.",
        each.plan.name);
  }
  qnn::ContextOptions options = compiler_.context;
  options.shares_weights = true;
  // A graph that fails spoils the context, and the group then ends here.
  Sharing::Group group =
      open ? std::move(*open)
           : Sharing::Group{std::make_shared<qnn::Context>(log, backend, options), text_of(paths.binary.filename())};
  open.reset();
  group.models.push_back(std::filesystem::absolute(paths.model));
  for (const BuiltPartition& each : partitions) group.graph_names.insert(each.plan.name);
  add_graphs(log, group.context, partitions, settings_.targets[0], /*makes_binary=*/false);
  return open.emplace(std::move(group)).file_name;
}

void Exporter::close_group(const Log& log, const ExportPaths& paths) {
  const std::lock_guard lock(sharing_.mutex);
  const std::optional<Sharing::Group> group =
      settings_.closes_group ? std::exchange(sharing_.open_group, std::nullopt) : std::nullopt;
  if (group) write_binary(paths, &*group, group->context->binary(log));
}

std::vector<ContextNode> Exporter::write(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                                         const std::vector<BuiltPartition>& partitions, const ExportPaths& paths) {
  has_written_ = true;
  std::string file_name = text_of(paths.binary.filename());

  ContextNode main{.is_embedded = settings_.embeds,
                   .has_several_chips = settings_.targets.size() > 1,
                   .sdk_version = backend->build_id()};
  if (settings_.joins_group) {
    file_name = add_to_group(log, backend, partitions, paths);
  } else {
    main.content = own_binary(log, backend, partitions);
    main.notes = {main.content.view.size(), hexadecimal(digest_of(main.content.view))};
    for (const qnn::Binary& binary :
         settings_.records_spill_fill ? backend->system().read_all(log, main.content) : std::vector<qnn::Binary>()) {
      for (const qnn::StoredGraph& graph : binary.graphs)
        main.spill_fill_bytes = std::max(main.spill_fill_bytes, graph.spill_fill_bytes);
    }
    if (!settings_.embeds) write_binary(paths, nullptr, main.content);
  }
  if (!settings_.embeds) main.content = Bytes::of(file_name);

  std::vector<ContextNode> nodes;
  for (const BuiltPartition& each : partitions) {
    ContextNode& node = nodes.emplace_back(main);
    node.name = each.plan.name;
    node.partition_name = settings_.node_name_prefix + each.plan.name;
    node.is_main = nodes.size() == 1;
    node.notes.watch = each.plan.watch;
    for (const qnn::Endpoint& output : each.plan.outputs()) {
      if (output.tensor.type == ElementType::float32 && !output.is_widened_half)
        node.notes.exact_outputs.push_back(output.name);
    }
  }
  return nodes;
}

}  // namespace hexglass
