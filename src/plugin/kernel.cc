#include "plugin/kernel.h"

#include <algorithm>

#include "base/os.h"
#include "base/text.h"
#include "plugin/import.h"

namespace hexglass {
namespace {

std::vector<std::string> names_of(const std::vector<qnn::Endpoint>& endpoints) {
  std::vector<std::string> names;
  for (const qnn::Endpoint& endpoint : endpoints) names.push_back(endpoint.name);
  return names;
}

}  // namespace

FusedNode::FusedNode(Log log) : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION}, log_(std::move(log)) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) noexcept -> OrtStatus* {
    // By now ONNX Runtime has freed the weights that the NPU has taken.
    os::return_free_memory();
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) noexcept {
    auto& node = *static_cast<FusedNode*>(self);
    return guarded(node.log_, [&] {
      qnn::check_backend_is_own();
      node.compute(Ort::KernelContext(context));
    });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) noexcept {};
}

std::vector<size_t> FusedNode::positions_of(const std::vector<std::string>& names,
                                            const std::vector<Ort::ConstValueInfo>& values) {
  std::map<std::string, size_t> by_name;
  for (size_t position = 0; position < values.size(); ++position) {
    if (values[position] != nullptr) by_name.emplace(values[position].GetName(), position);
  }
  std::vector<size_t> positions;
  for (const std::string& name : names) {
    if (!by_name.contains(name)) fail("ONNX Runtime's fused node lacks the value '{}'.", name);
    positions.push_back(by_name[name]);
  }
  return positions;
}

Kernel::Kernel(Log log, const Partition& partition, const Ort::ConstNode& fused_node, KernelExtras extras)
    : FusedNode(std::move(log)),
      graph_(extras.why_it_cannot_run.empty() ? partition.graph : nullptr),
      description_(quoted_list(partition.node_names, 3)),
      outputs_(partition.outputs()),
      input_positions_(positions_of(names_of(partition.inputs()), fused_node.GetInputs())),
      output_positions_(positions_of(names_of(outputs_), fused_node.GetOutputs())),
      extras_(std::move(extras)),
      name_(partition.graph && extras_.profiler->level() == qnn::ProfileLevel::optrace ? partition.graph->name()
                                                                                       : partition.name) {
  for (const OpRecord& op : partition.ops) origins_.emplace(op.name, op.origin);
  if (partition.graph && extras_.profiler->level() != qnn::ProfileLevel::off) {
    for (const qnn::Profiled& step : partition.graph->preparation())
      extras_.profiler->record(log_, name_, step, origins_);
  }
  for (const Ort::ConstValueInfo& input : fused_node.GetInputs())
    input_names_.push_back(input != nullptr ? input.GetName() : "");
}

void Kernel::compute(const Ort::KernelContext& context) {
  if (!extras_.why_it_cannot_run.empty()) fail("{}", extras_.why_it_cannot_run);
  std::vector<Buffer<const void>> inputs;
  for (const size_t position : input_positions_) {
    const Ort::ConstValue value = context.GetInput(position);
    inputs.push_back({tensor_type_of(value), value.GetTensorRawData()});
  }
  std::vector<Buffer<void>> outputs;
  for (size_t i = 0; i < output_positions_.size(); ++i) {
    Ort::UnownedValue value = context.GetOutput(output_positions_[i], outputs_[i].tensor.shape);
    outputs.push_back({tensor_type_of(Ort::ConstValue(value)), value.GetTensorMutableRawData()});
  }
  const qnn::ProfileLevel level = extras_.profiler->level();
  std::optional<qnn::Profiled> profiled;
  try {
    if (extras_.saver_graph) run(log_, *extras_.saver_graph, inputs, outputs);
    if (graph_) profiled = run(log_, *graph_, inputs, outputs, level);
  } catch (const qnn::CallFailed& failure) {
    throw failure.explained(fmt::format(
        "HTP failed while running the partition of {}. An index that is out of range, such as a token id "
        "beyond its table, can cause this. So can an input that contradicts a shape that the model declares.",
        description_));
  }
  if (profiled && level != qnn::ProfileLevel::off) extras_.profiler->record(log_, name_, *profiled, origins_);
  if (extras_.dump) dump(context, outputs);
}

void Kernel::dump(const Ort::KernelContext& context, const std::vector<Buffer<void>>& outputs) const {
  PartitionDump::Values inputs, results;
  for (size_t position = 0; position < input_names_.size(); ++position) {
    const Ort::ConstValue value = context.GetInput(position);
    if (value != nullptr) inputs.emplace(input_names_[position], view_of(value));
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    results.emplace(outputs_[i].name, Constant::view(outputs[i].tensor, outputs[i].data));
  try {
    extras_.dump->run(log_, std::move(inputs), results);
  } catch (const qnn::CallFailed& failure) {
    throw failure.explained(
        fmt::format("HTP failed while running the twin that gives the dump its values, for {}.", description_));
  } catch (const Error& error) {
    fail("The dump that the {}* variables ask for failed: {}.", dump::kVariablePrefix, error.what());
  }
}

}  // namespace hexglass
