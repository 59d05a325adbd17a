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

}  // namespace

NpuExecutor::NpuExecutor(const Log& log, const BuiltPartition& partition, const Ports& ports, Onlookers onlookers)
    : graph_(partition.compiled.graph),
      description_(quoted_list(partition.plan.node_names, 3)),
      outputs_(partition.plan.outputs()),
      input_positions_(positions_among(ports.inputs, names_of_endpoints(partition.plan.endpoints.inputs))),
      output_positions_(positions_among(ports.outputs, names_of_endpoints(outputs_))),
      onlookers_(std::move(onlookers)),
      input_names_(ports.inputs) {
  const qnn::ProfileLevel level = onlookers_.profiler->level();
  profiled_name_ = graph_ && level == qnn::ProfileLevel::optrace ? graph_->name() : partition.plan.name;
  for (const OpRecord& op : partition.plan.ops) origins_.emplace(op.name, op.origin);
  if (!graph_ || level == qnn::ProfileLevel::off) return;
  for (const qnn::Profiled& step : graph_->preparation())
    onlookers_.profiler->record(log, profiled_name_, step, origins_);
}

void NpuExecutor::run(const Log& log, Call& call) {
  std::vector<Buffer<const void>> inputs;
  for (const size_t position : input_positions_) inputs.push_back(call.input(position));
  std::vector<Buffer<void>> outputs;
  for (size_t i = 0; i < outputs_.size(); ++i)
    outputs.push_back(call.output(output_positions_[i], outputs_[i].tensor.shape));
  const qnn::ProfileLevel level = onlookers_.profiler->level();
  std::optional<qnn::Profiled> profiled;
  try {
    if (onlookers_.saver_graph) run_graph(log, *onlookers_.saver_graph, inputs, outputs);
    if (graph_) profiled = run_graph(log, *graph_, inputs, outputs, level);
  } catch (const qnn::CallFailed& failure) {
    throw failure.explained(fmt::format(
        "HTP failed while running the partition of {}. An index that is out of range, such as a token id "
        "beyond its table, can cause this. So can an input that contradicts a shape that the model declares.",
        description_));
  }
  if (profiled && level != qnn::ProfileLevel::off)
    onlookers_.profiler->record(log, profiled_name_, *profiled, origins_);
  if (onlookers_.dump) dump(log, call, outputs);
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
