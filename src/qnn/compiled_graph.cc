#include "qnn/compiled_graph.h"

#include <algorithm>

namespace hexglass::qnn {
namespace {

std::vector<api::HtpGraphConfig> graph_configs(const GraphOptions& options) {
  using Config = api::HtpGraphConfig;
  // Always sent: the backend's default is 4 MB on every chip, even one that has 2.
  std::vector<Config> configs = {{Config::vtcm_mb, static_cast<uint32_t>(options.vtcm_mb)}};
  if (options.optimization_mode != 0) {
    configs.push_back({Config::optimization, api::kOptimizationEffort, static_cast<float>(options.optimization_mode)});
  }
  if (options.fp16_precision) configs.push_back({Config::precision, api::kPrecisionFloat16});
  return configs;
}

// A start for the names that we make up, which no port's name has.
std::string unused_prefix(const Program& program) {
  std::string prefix = "_";
  const auto is_taken = [&](const Port& port) { return port.name.starts_with(prefix); };
  while (std::ranges::any_of(program.inputs, is_taken) || std::ranges::any_of(program.outputs, is_taken)) prefix += '_';
  return prefix;
}

// Only Dequantize and a Cast from an integer make a float32 without going through FP16.
bool is_widened_half(const Program& program, TensorId output) {
  if (program.tensors[output].type != ElementType::float32) return false;
  return std::ranges::none_of(program.ops, [&](const Op& op) {
    return op.outputs[0] == output && (op.type == "Cast" || op.type == "Dequantize") &&
           !is_float(program.tensors[op.inputs[0]].type);
  });
}

}  // namespace

CompiledGraph::CompiledGraph(const Log& log, std::shared_ptr<const Backend> backend, const Program& program,
                             const GraphOptions& options)
    : backend_(std::move(backend)) {
  const Library& library = backend_->library();
  std::optional<Profile> profile;
  try {
    api::Handle context = nullptr;
    library.call(log, api::kContextCreate, backend_->handle(), backend_->device(), nullptr, &context);
    context_ = Owned(library, api::kContextFree, context);
    library.call(log, api::kGraphCreate, context, "partition", CustomConfigs(graph_configs(options)).list(), &graph_);
    if (options.wants_estimate) profile.emplace(log, *backend_);
  } catch (const CallFailed& failure) {
    throw failure.explained("The backend cannot start a new graph.");
  }
  add_program(log, program);
  library.call(log, api::kGraphFinalize, graph_, profile ? profile->handle() : nullptr, nullptr);
  if (profile) estimate_ = profile->estimate(log);

  for (const Port& port : program.inputs)
    inputs_.push_back({port.name, {program.tensors[port.tensor].type, port.shape}});
  for (const Port& port : program.outputs) {
    outputs_.push_back(
        {port.name, {program.tensors[port.tensor].type, port.shape}, is_widened_half(program, port.tensor)});
  }
}

void CompiledGraph::add_program(const Log& log, const Program& program) {
  const Library& library = backend_->library();
  const auto register_tensor = [&](api::Tensor& tensor) -> api::Tensor {
    library.call(log, api::kTensorCreateGraphTensor, graph_, &tensor);
    return tensor;
  };

  std::map<TensorId, api::Tensor> registered;
  const auto add_ports = [&](const std::vector<Port>& ports, api::TensorKind kind) {
    for (const Port& port : ports) {
      TensorDescription& description = port_descriptions_.emplace_back(port.name, program.tensors[port.tensor], kind);
      ports_.push_back(registered[port.tensor] = register_tensor(description.get()));
    }
  };
  add_ports(program.inputs, api::TensorKind::input);
  add_ports(program.outputs, api::TensorKind::output);

  // Ops and tensors are only numbered. The backend quotes their names when it guesses at a culprit, often wrongly.
  const std::string prefix = unused_prefix(program);
  std::deque<TensorDescription> inner;
  const auto describe_tensor = [&](TensorId id) {
    if (!registered.contains(id)) {
      const Tensor& tensor = program.tensors[id];
      TensorDescription& description =
          inner.emplace_back(fmt::format("{}t{}", prefix, id), tensor, api::TensorKind::inner);
      if (tensor.constant) description.attach(tensor.constant->bytes());
      registered[id] = register_tensor(description.get());
      description.drop_data();
    }
    return registered[id];
  };
  for (size_t index = 0; index < program.ops.size(); ++index) {
    OpDescription description(program.ops[index], fmt::format("{}op{}", prefix, index));
    for (api::Param& param : description.params()) {
      if (param.is_tensor != 0) register_tensor(param.tensor);
    }
    library.call(log, api::kGraphAddNode, graph_, description.config(describe_tensor));
  }
}

void CompiledGraph::execute(const Log& log, std::span<const void* const> inputs, std::span<void* const> outputs) {
  const std::lock_guard lock(run_mutex_);
  for (size_t i = 0; i < ports_.size(); ++i) {
    const bool is_input = i < inputs.size();
    ports_[i].data = is_input ? inputs[i] : outputs[i - inputs.size()];
    ports_[i].data_size = (is_input ? inputs_[i] : outputs_[i - inputs.size()]).tensor.bytes();
  }
  backend_->library().call(log, api::kGraphExecute, graph_, ports_.data(), inputs.size(), ports_.data() + inputs.size(),
                           outputs.size(), nullptr, nullptr);
}

}  // namespace hexglass::qnn
