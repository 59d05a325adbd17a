#include "session/model_builder.h"

#include <algorithm>

#include "precompiled/loading.h"
#include "report/summary.h"
#include "runtime/npu_executor.h"
#include "session/child_executors.h"

namespace hexglass {
namespace {

std::map<std::string, Digest> digests_of_weights(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::map<std::string, Digest> digests;
  for (const NodeId node : nodes) {
    for (const auto* inputs : {&graph.nodes[node].inputs, &graph.nodes[node].implicit_inputs}) {
      for (const ValueId id : *inputs) {
        if (id == kAbsent) continue;
        const GraphValue& value = graph.values[id];
        if (value.constant && value.producer == kAbsent) digests.emplace(value.name, value.constant->digest());
      }
    }
  }
  return digests;
}

// Each compiled shape holds the weights once more, floats as FP16.
size_t most_shapes(const Options& options, const Region& region) {
  constexpr int64_t kBytesForAll = int64_t{2} << 30, kFewest = 4, kMost = 32;
  int64_t bytes = 1;
  for (const auto& [id, role] : region.inputs) {
    const GraphValue& value = region.graph.values[id];
    if (role == Region::Role::weight && value.is_static())
      bytes += element_count(value.shape.value()) * (element_size(value.type) > 1 ? 2 : 1);
  }
  return options.max_shapes.value_or(std::clamp(kBytesForAll / bytes, kFewest, kMost));
}

}  // namespace

ModelBuilder::ModelBuilder(std::shared_ptr<SharedSession> session,
                           std::shared_ptr<const std::atomic<int64_t>> dump_step)
    : session_(std::move(session)), dump_step_(std::move(dump_step)) {}

Build ModelBuilder::build_with(const Log& log, PlannerSettings settings, const Recipe& recipe, const Graph& graph) {
  // The host starts its own profile only after the options are resolved.
  qnn::ProfileLevel& level = settings.compiler.graph.profile_level;
  level = std::max(level, session_->profiler->level());
  return build_graph(log, session_->backend, settings, recipe, graph, memo_);
}

Build ModelBuilder::load(const Log& log, const Graph& graph, const std::filesystem::path& folder) {
  const Options& options = session_->options;
  std::shared_ptr<const qnn::Backend> backend = session_->backend;
  Target target = options.recipe.target;
  const PrecompiledModel model(log, backend->system(), graph, folder);
  const std::optional<qnn::Chip> chip = model.chip();
  const bool is_chip_named = !options.soc_models.empty() || !options.htp_archs.empty();
  if (qnn::is_simulator() && !is_chip_named && chip && chip->soc_model != target.chip.soc_model) {
    backend = backend->for_chip(log, *chip);
    target = {*chip, chip->vtcm_mb};
  }
  for (const BinaryRecord& binary : model.binaries()) session_->outputs->protect(path_of(binary.file));
  CompilerSettings settings = options.planner.compiler;
  settings.graph.profile_level = std::max(settings.graph.profile_level, session_->profiler->level());
  try {
    Build build =
        model.load(log, backend, settings, options.exporting.joins_group ? &session_->registration->sharing : nullptr);
    build.plan.target = target;
    for (Partition& partition : build.plan.partitions) {
      if (!options.planner.passes.watches) partition.watch.reset();
    }
    return build;
  } catch (const Error&) {
    // What the binaries are is wanted most when they do not load.
    publish({.target = target, .binaries = model.binaries()});
    throw;
  }
}

std::vector<PieceClaim> ModelBuilder::claim(const Log& log, HostGraph& source) {
  pending_.clear();
  const Graph& graph = source.graph;
  Build built = build(log, source);
  ledger_.record(graph, std::move(built.plan));
  if (graph.parent.empty()) {
    const Plan whole = ledger_.whole_model();
    publish(whole);
    const Options& options = session_->options;
    if (!ledger_.expects_more()) {
      check_names();
      if (options.fails_on_compile_error) forbid_fallback(whole, !options.planner.allows_cpu_fallback);
    }
  }
  std::vector<PieceClaim> claims = prepare_pieces(graph, std::move(built));
  // With nothing claimed, no second step follows.
  if (claims.empty() && !ledger_.expects_more() && std::ranges::none_of(graph.nodes, may_be_local_function))
    conclude(log);
  return claims;
}

std::vector<PieceClaim> ModelBuilder::prepare_pieces(const Graph& graph, Build build) {
  const Plan& plan = ledger_.latest();
  const std::shared_ptr<dump::Dumper>& dumper = session_->dumper;
  const bool is_precompiled = !plan.binaries.empty();
  std::vector<PieceClaim> claims;
  for (size_t i = 0; i < plan.partitions.size(); ++i) {
    const Partition& partition = plan.partitions[i];
    Pending& pending = pending_.emplace_back(Pending{.index = i});
    const CompiledPartition& compiled = pending.compiled.emplace(std::move(build.compiled[i]));
    for (const qnn::Endpoint& output : partition.outputs()) pending.outputs.push_back(output.name);
    if (dumper && !is_precompiled && !is_trial())
      pending.dump = std::make_shared<PartitionDump>(dumper, graph, BuiltPartition{partition, compiled}, dump_step_);
    if (pending.dump && pending.dump->is_empty()) pending.dump.reset();
    if (keeps_sources(plan)) {
      pending.region = std::make_shared<Region>(fixed_region_of(graph, partition.nodes));
      pending.compiled_weights = digests_of_weights(graph, partition.nodes);
    }
    // ONNX Runtime may have folded an input of a precompiled graph into a constant.
    const bool reads_weights = is_precompiled || (pending.dump && dumper->settings().reads_inputs());
    claims.push_back({partition.nodes, pending.region || reads_weights});
  }
  for (size_t i = 0; i < plan.regions.size(); ++i) {
    const auto region = std::make_shared<Region>(std::move(build.regions[i]));
    pending_.push_back({.index = i, .outputs = region->output_names(), .region = region});
    claims.push_back({plan.regions[i].nodes, /*keeps_weights=*/true});
    const auto is_dumped = [&](const Node& node) { return dumper && dumper->settings().selects(node); };
    dumps_any_node_ = dumps_any_node_ || std::ranges::any_of(region->graph.nodes, is_dumped);
  }
  return claims;
}

std::shared_ptr<Executor> ModelBuilder::first_executor(const Log& log, const BuiltPartition& partition,
                                                       const Pending& pending, const Ports& ports) {
  if (is_trial()) return std::make_shared<NpuExecutor>(log, partition, ports, Onlookers{std::make_shared<Profiler>()});
  dumps_any_node_ = dumps_any_node_ || pending.dump;
  const auto executor = std::make_shared<NpuExecutor>(
      log, partition, ports,
      Onlookers{session_->profiler, pending.dump, session_->graph_files.write_partition(log, partition, recipe())});
  const std::string obstacle = why_it_cannot_run(session_->options, *session_->backend);
  if (!obstacle.empty()) return std::make_shared<RefusingExecutor>(obstacle);
  session_->run_control.add(log, partition);
  return executor;
}

Piece::Source ModelBuilder::source_of(const Pending& pending, const FusedNode& fused) const {
  const Options& options = session_->options;
  const auto maker = std::make_shared<ChildExecutors>(session_, fused.name, pending.region, fused.ports, shape_set_);
  // The one place to spare lets a shape that it lacks get as far as its error.
  if (shape_set_) return {pending.region, maker, recipe(), shape_set_->size() + 1, {}, nullptr, {.may_use_cpu = false}};
  return {.region = pending.region,
          .maker = maker,
          .recipe = recipe(),
          .most_variants = pending.compiled ? 1 : most_shapes(options, *pending.region),
          .compiled_weights = pending.compiled_weights,
          .workshop = maker,
          .verify = options.verify,
          // A dump is to hold the application's own tensors.
          .pads = options.pads_shapes && !session_->dumper};
}

Accepted ModelBuilder::accept(const Log& log, const std::vector<FusedNode>& fused_nodes) {
  const std::vector<Pending> all = std::exchange(pending_, {});
  std::map<std::string_view, const Pending*> by_output;
  for (const Pending& pending : all) {
    for (const std::string& output : pending.outputs) by_output.emplace(output, &pending);
  }
  Plan& plan = ledger_.latest();
  Accepted accepted;
  std::vector<BuiltPartition> partitions;
  for (const FusedNode& fused : fused_nodes) {
    const std::string& output = fused.ports.outputs.at(0);
    if (!by_output.contains(output))
      fail("ONNX Runtime asks for a partition that gives '{}', and Hexglass compiled none.", output);
    const Pending& pending = *by_output.at(output);
    std::optional<Piece::Source> source = pending.region ? std::optional(source_of(pending, fused)) : std::nullopt;
    if (pending.compiled) {
      Partition& partition = plan.partitions[pending.index];
      partition.name = partition_name(fused);
      partitions.push_back({partition, *pending.compiled});
      accepted.pieces.push_back(std::make_shared<Piece>(partition.node_names, fused.ports,
                                                        first_executor(log, partitions.back(), pending, fused.ports),
                                                        std::move(source), listeners()));
    } else {
      RegionPlan& region = plan.regions[pending.index];
      region.name = fused.name;
      accepted.pieces.push_back(
          std::make_shared<Piece>(region.node_names, fused.ports, nullptr, std::move(source), listeners()));
    }
  }
  adopt(log, partitions, accepted);
  ledger_.confirm();
  if (!ledger_.expects_more()) conclude(log);
  return accepted;
}

void ModelBuilder::conclude(const Log& log) {
  std::call_once(concluded_, [&] {
    memo_.clear();
    announce(log, ledger_.whole_model());
  });
}

}  // namespace hexglass
