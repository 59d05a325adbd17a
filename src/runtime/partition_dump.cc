#include "runtime/partition_dump.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "runtime/run.h"

namespace hexglass {
namespace {

// Runs a stage on the values so far, and gives its outputs.
PartitionDump::Values run_stage(const Log& log, qnn::CompiledGraph& graph, const PartitionDump::Values& values) {
  std::vector<Buffer<const void>> inputs;
  for (const qnn::Endpoint& input : graph.inputs()) {
    const Constant& value = values.at(input.name);
    inputs.push_back({value.tensor(), value.bytes().view.data()});
  }
  PartitionDump::Values results;
  std::vector<Buffer<void>> outputs;
  for (const qnn::Endpoint& output : graph.outputs()) {
    const auto storage = std::make_shared<std::vector<std::byte>>(output.tensor.bytes());
    outputs.push_back({output.tensor, storage->data()});
    results.emplace(output.name, Constant::holding(output.tensor, {*storage, storage}));
  }
  run_graph(log, graph, inputs, outputs);
  return results;
}

// The norm of the difference over the norm of `result`.
double relative_difference(const Constant& copy, const Constant& result) {
  if (std::ranges::equal(copy.bytes().view, result.bytes().view)) return 0;
  const std::vector<double> a = copy.numbers(), b = result.numbers();
  double noise = 0, signal = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    noise += (a[i] - b[i]) * (a[i] - b[i]);
    signal += b[i] * b[i];
  }
  return std::sqrt(noise / signal);
}

}  // namespace

PartitionDump::PartitionDump(std::shared_ptr<dump::Dumper> dumper, const Graph& graph, const BuiltPartition& partition,
                             std::shared_ptr<const std::atomic<int64_t>> step)
    : dumper_(std::move(dumper)), step_(std::move(step)) {
  const std::vector<TappedStage> untapped = {{partition.plan.nodes, nullptr}}, &tapped = partition.compiled.tapped_copy;
  std::map<std::string, size_t> last_use;
  for (const TappedStage& part : tapped.empty() ? untapped : tapped) {
    Stage& stage = stages_.emplace_back(Stage{part.graph});
    for (const NodeId id : part.nodes) {
      dump::DumpedNode node = dump::describe_node(graph, graph.nodes[id]);
      for (const auto* edges : {&node.inputs, &node.outputs}) {
        for (const dump::Edge& edge : *edges) last_use[edge.name] = stages_.size() - 1;
      }
      if (dumper_->settings().selects(graph.nodes[id])) stage.nodes.push_back(std::move(node));
    }
  }
  for (const auto& [name, stage] : last_use) stages_[stage].expiring.push_back(name);
  for (const Stage& stage : stages_) dumper_->check(stage.nodes);
}

bool PartitionDump::is_empty() const {
  return std::ranges::all_of(stages_, [](const Stage& stage) { return stage.nodes.empty(); });
}

void PartitionDump::run(const Log& log, Values inputs, const Values& results) {
  dump::Dumper::Run dumping(*dumper_, step_ ? step_->load() : runs_++);
  Values values = std::move(inputs);
  // A result of the partition is shown as the session got it, whatever the copy makes of it.
  const dump::Dumper::Lookup lookup = [&](const std::string& name) -> std::optional<Constant> {
    if (results.contains(name)) return results.at(name);
    return values.contains(name) ? std::optional(values.at(name)) : std::nullopt;
  };
  for (const Stage& stage : stages_) {
    for (const auto& [name, value] : stage.graph ? run_stage(log, *stage.graph, values) : Values()) {
      if (results.contains(name)) check_copy(log, name, value, results.at(name));
      values.insert_or_assign(name, value);
    }
    for (const dump::DumpedNode& node : stage.nodes) dumping.dump(node, lookup);
    for (const std::string& name : stage.expiring) values.erase(name);
  }
  dumping.finish();
}

void PartitionDump::check_copy(const Log& log, const std::string& name, const Constant& copy, const Constant& result) {
  // Rounding in other places gives less than this.
  const double tolerance = is_float(result.type()) ? 0.02 : 0;
  const double difference = relative_difference(copy, result);
  if (difference <= tolerance || std::exchange(has_warned_, true)) return;
  log.write(
      Severity::warning,
      fmt::format(
          "The dump's inner values come from a tapped copy of the partition, and the copy's '{}' differs from the "
          "session's by {:.3g}%. They may not be what the session computed. A narrower filter changes the "
          "graph less.",
          printable(name), 100 * difference));
}

}  // namespace hexglass
