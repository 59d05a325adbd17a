#include "runtime/npu_executor.h"

#include "base/text.h"
#include "base/weights.h"

namespace hexglass {
namespace {

std::vector<std::string> names_of_endpoints(const std::vector<qnn::Endpoint>& endpoints) {
  std::vector<std::string> names;
  for (const qnn::Endpoint& endpoint : endpoints) names.push_back(endpoint.name);
  return names;
}

// The Saver computes nothing, and a result may share its buffer with an input that the real run still needs.
void record_run(const Log& log, qnn::CompiledGraph& saver, const std::vector<Buffer<const void>>& inputs,
                std::vector<Buffer<void>> outputs) {
  std::vector<std::vector<std::byte>> scratch;
  for (Buffer<void>& output : outputs) output.data = scratch.emplace_back(output.tensor.bytes()).data();
  run_graph(log, saver, inputs, outputs);
}

}  // namespace

NpuExecutor::NpuExecutor(const Log& log, const BuiltPartition& partition, const Ports& ports, Onlookers onlookers)
    : graph_(partition.compiled.graph),
      description_(quoted_list(partition.plan.node_names, 3)),
      outputs_(partition.plan.outputs()),
      input_positions_(positions_among(ports.inputs, names_of_endpoints(partition.plan.endpoints.inputs))),
      output_positions_(positions_among(ports.outputs, names_of_endpoints(outputs_))),
      onlookers_(std::move(onlookers)),
      input_names_(ports.inputs) {
  const qnn::Endpoints& endpoints = partition.plan.endpoints;
  if (graph_ && partition.plan.watch) watcher_.emplace(*partition.plan.watch, endpoints);
  if (!partition.plan.ops.empty() && graph_ && endpoints.outputs.back().name == kSentinelPort)
    sentinels_ = endpoints.outputs.back().tensor;
  const qnn::ProfileLevel level = onlookers_.profiler->level();
  profiled_name_ = graph_ && level == qnn::ProfileLevel::optrace ? graph_->name() : partition.plan.name;
  for (const OpRecord& op : partition.plan.ops) origins_.emplace(op.name, op.origin);
  if (!graph_ || level == qnn::ProfileLevel::off) return;
  for (const qnn::Profiled& step : graph_->preparation())
    onlookers_.profiler->record(log, profiled_name_, step, origins_);
}

Findings NpuExecutor::run(const Log& log, Call& call) {
  std::vector<Buffer<const void>> inputs;
  for (const size_t position : input_positions_) inputs.push_back(call.input(position));
  std::vector<Buffer<void>> outputs;
  for (size_t i = 0; i < outputs_.size(); ++i)
    outputs.push_back(call.output(output_positions_[i], outputs_[i].tensor.shape));
  if (!onlookers_.dump) return graph_ ? run_watched(log, inputs, std::move(outputs)) : Findings();
  Findings findings = graph_ ? run_watched(log, inputs, outputs) : Findings();
  dump(log, call, outputs);
  return findings;
}

Findings NpuExecutor::run_watched(const Log& log, const std::vector<Buffer<const void>>& inputs,
                                  std::vector<Buffer<void>> outputs) {
  std::vector<float> sentinels(sentinels_ ? element_count(sentinels_->shape) : 0);
  // The empty outputs come last.
  outputs.resize(graph_->outputs().size());
  std::vector<int32_t> last_rows;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const qnn::Endpoint& output = graph_->outputs()[i];
    if (output.name != kLastRowPort) continue;
    last_rows.resize(element_count(output.tensor.shape));
    outputs[i] = {output.tensor, last_rows.data()};
  }
  if (sentinels_) outputs.back() = {*sentinels_, sentinels.data()};
  const qnn::ProfileLevel level = onlookers_.profiler->level();
  Reaches reaches;
  Findings findings;
  try {
    if (onlookers_.saver_graph) record_run(log, *onlookers_.saver_graph, inputs, outputs);
    const qnn::Profiled profiled = run_graph(log, *graph_, inputs, outputs, level, watcher_ ? &reaches : nullptr);
    if (level != qnn::ProfileLevel::off) onlookers_.profiler->record(log, profiled_name_, profiled, origins_);
  } catch (const qnn::CallFailed& failure) {
    if (watcher_ && reaches.inputs.size() == inputs.size()) watcher_->look_at_inputs(reaches, findings);
    explain(failure, findings);
  }
  if (!watcher_) return findings;
  watcher_->look_at_inputs(reaches, findings);
  watcher_->look_at_results(reaches, sentinels, findings);
  return findings;
}

void NpuExecutor::explain(const qnn::CallFailed& failure, const Findings& findings) const {
  const std::string start = fmt::format("HTP failed while running the partition of {}.", description_);
  if (findings.alarm)
    throw AlarmedFailure(fmt::format("{} Before that, {}.", start, findings.alarm->text), *findings.alarm);
  std::vector<std::string> watched;
  for (const Watch::Spot& spot : watcher_ && !sentinels_ ? watcher_->watch().sentinels : std::vector<Watch::Spot>())
    watched.push_back(spot.node);
  const std::string of_sentinels =
      watched.empty() ? ""
                      : fmt::format(
                            " A precompiled model fails so that no wrong answer gets out, when a value leaves FP16's "
                            "range at {}: compile the model again with such inputs.",
                            quoted_list(watched, 3));
  throw failure.explained(fmt::format(
      "{}{} An index that is out of range, such as a token id beyond its table, can {}cause this. So can an input that "
      "contradicts a shape that the model declares.",
      start, of_sentinels, watched.empty() ? "" : "also "));
}

void NpuExecutor::dump(const Log& log, const Call& call, const std::vector<Buffer<void>>& outputs) const {
  PartitionDump::Values inputs, results;
  for (size_t position = 0; position < input_names_.size(); ++position) {
    if (input_names_[position].empty()) continue;
    const Buffer<const void> input = call.input(position);
    inputs.emplace(input_names_[position], view_of_onnx(input.tensor, input.data));
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    results.emplace(outputs_[i].name, Constant::view(outputs[i].tensor, outputs[i].data));
  try {
    onlookers_.dump->run(log, std::move(inputs), results);
  } catch (const qnn::CallFailed& failure) {
    throw failure.explained(
        fmt::format("HTP failed while running the tapped copy that gives the dump its values, for {}.", description_));
  } catch (const Error& error) {
    fail(ErrorCause::file, "The dump that the {} ask for failed: {}.", onlookers_.dump->settings().source_text(),
         error.what());
  }
}

}  // namespace hexglass
