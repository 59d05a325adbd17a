#include "qnn/compiled_graph.h"

#include <algorithm>

#include "base/outputs.h"
#include "base/stopwatch.h"
#include "qnn/configs.h"
#include "qnn/device_api.h"

namespace hexglass::qnn {
namespace {

std::vector<api::HtpGraphConfig> graph_configs(const GraphOptions& options, const Library& library) {
  using Config = api::HtpGraphConfig;
  std::vector<Config> configs;
  const auto add = [&](Config::Option option, int number = 1, int amount = 0) {
    configs.push_back({.option = option, .numbers = {static_cast<uint32_t>(number), static_cast<float>(amount)}});
  };
  // Always sent: the backend's default is 4 MB on every chip, even one that has 2.
  add(Config::vtcm_mb, options.vtcm_mb);
  if (options.optimization_mode != 0) add(Config::optimization, api::kOptimizationEffort, options.optimization_mode);
  if (options.fp16_precision) add(Config::precision, api::kPrecisionFloat16);
  if (options.cores != 0) add(Config::cores, options.cores);
  if (options.monolithic_lstm) add(Config::monolithic_lstm);
  if (options.clamps_overflow) add(Config::clamp_fp16_overflow);
  if (options.matmul_lut && library.is_at_least(51)) {
    configs.push_back(
        {.option = Config::finalize_setting, .key = "enable_matmul_lut", .value = {api::DataType::bool8, 1}});
  }
  return configs;
}

api::Tensor port_for(const StoredTensor& stored, api::TensorKind kind) {
  api::Tensor port{.id = stored.id,
                   .name = stored.name.c_str(),
                   .kind = kind,
                   .data_type = stored.data_type,
                   .rank = static_cast<uint32_t>(stored.dimensions.size()),
                   .dimensions = stored.dimensions.data()};
  if (stored.encoding)
    port.encoding = {.is_defined = 1, .kind = api::Encoding::of_tensor, .per_tensor = *stored.encoding};
  return port;
}

// Only Dequantize and a Cast from an integer make a float32 without going through FP16.
bool is_widened_half(const Program& program, TensorId output) {
  if (program.tensors[output].type != ElementType::float32) return false;
  return std::ranges::none_of(program.ops, [&](const Op& op) {
    return op.outputs[0] == output && (op.type == OpType::Cast || op.type == OpType::Dequantize) &&
           !is_float(program.tensors[op.inputs[0]].type);
  });
}

// A later graph with another size of on-chip memory has made the simulator replace that memory.
bool lost_simulated_memory(const CallFailed& failure) {
  const auto says_so = [](const BackendLine& line) { return line.text.find("VXU VTCM") != std::string::npos; };
  return is_simulator() && std::ranges::any_of(failure.lines(), says_so);
}

}  // namespace

TensorType Endpoint::stored() const {
  TensorType held{is_narrowed ? ElementType::int32 : tensor.type, tensor.shape};
  if (continues) held.shape[continues->axis] = continues->rows;
  return held;
}

Endpoints endpoints_of(const Program& program) {
  const auto endpoint_of = [&](const Port& port) -> Endpoint {
    return {.name = port.name,
            .tensor = {port.host_type.value_or(program.tensors[port.tensor].type), port.shape},
            .is_narrowed = port.host_type.has_value(),
            .continues = port.continues};
  };
  Endpoints endpoints;
  for (const Port& port : program.inputs) endpoints.inputs.push_back(endpoint_of(port));
  for (const Port& port : program.outputs)
    endpoints.outputs.emplace_back(endpoint_of(port)).is_widened_half = is_widened_half(program, port.tensor);
  return endpoints;
}

Names::Names(const Program& program) {
  for (const auto* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) {
      ports_.emplace(port.tensor, port.name);
      while (port.name.starts_with(prefix_)) prefix_ += '_';
    }
  }
}

bool has_our_op_names(const std::filesystem::path& file) {
  using namespace std::string_view_literals;
  return file_holds(file, "\0_op0\0"sv) || file_holds(file, "__op0\0"sv);
}

CompiledGraph::CompiledGraph(const Log& log, std::shared_ptr<Context> context, std::string name, const Program& program,
                             const GraphOptions& options)
    : context_(std::move(context)),
      clamps_overflow_(options.clamps_overflow),
      endpoints_(endpoints_of(program)),
      stored_{std::move(name)} {
  const Library& library = context_->backend().library();
  const std::optional<ChipTurn> turn = library.take_turn();
  // The IR backend reads its settings only when the graph is finalized.
  const std::string dlc_path = os::narrow_path(options.dlc_path);
  const Configs<api::IrGraphConfig> ir({{.path = dlc_path.c_str()}});
  const Configs<api::HtpGraphConfig> htp(graph_configs(options, library));
  const api::ConfigList configs = library.takes_htp_settings() ? htp.list()
                                  : options.dlc_path.empty()   ? nullptr
                                                               : ir.list();
  std::optional<Profile> profile;
  preparation_.push_back({Profiled::Step::compose});
  try {
    library.call(log, api::kGraphCreate, context_->handle(), stored_.name.c_str(), configs, &graph_);
    profile.emplace(log, context_->backend(), options.profile_level);
  } catch (const CallFailed& failure) {
    throw failure.explained("The backend cannot start a new graph.");
  }
  add_program(log, program);
  const Profiled finalizing{Profiled::Step::finalize};
  preparation_.back().end = finalizing.start;
  // With no path, it would write to the current folder.
  if (library.id() == api::BackendId::ir && options.dlc_path.empty()) return;
  library.call(log, api::kGraphFinalize, graph_, profile->handle(), nullptr);
  preparation_.push_back(profile->finish(log, finalizing));
}

CompiledGraph::CompiledGraph(const Log& log, std::shared_ptr<Context> context, StoredGraph stored, Endpoints endpoints,
                             const GraphOptions& options)
    : context_(std::move(context)),
      clamps_overflow_(options.clamps_overflow),
      endpoints_(std::move(endpoints)),
      stored_(std::move(stored)) {
  retrieve(log);
  for (const StoredTensor& input : stored_.inputs) ports_.push_back(port_for(input, api::TensorKind::input));
  for (const StoredTensor& output : stored_.outputs) ports_.push_back(port_for(output, api::TensorKind::output));
  if (const std::optional<Profiled>& loading = context_->loading()) preparation_.push_back(*loading);
}

CompiledGraph::CompiledGraph(std::shared_ptr<CompiledGraph> original, Endpoints endpoints)
    : original_(std::move(original)),
      context_(original_->context_),
      endpoints_(std::move(endpoints)),
      stored_{original_->name()} {}

// A binary holds neither the clamping nor an adapter.
void CompiledGraph::retrieve(const Log& log) {
  const Library& library = context_->backend().library();
  library.call(log, api::kGraphRetrieve, context_->handle(), name().c_str(), &graph_);
  if (clamps_overflow_) {
    const Configs<api::HtpGraphConfig> clamp(
        std::vector{api::HtpGraphConfig{api::HtpGraphConfig::clamp_fp16_overflow}});
    library.call(log, api::kGraphSetConfig, graph_, clamp.list());
  }
  if (adapter_) send_adapter(log, *adapter_);
  reloads_ = context_->reloads();
}

void CompiledGraph::catch_up(const Log& log) {
  if (context_->handle() == nullptr) context_->reload(log);
  if (reloads_ != context_->reloads()) retrieve(log);
}

void CompiledGraph::add_program(const Log& log, const Program& program) {
  const Library& library = context_->backend().library();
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

  const Names names(program);
  std::deque<TensorDescription> inner;
  const auto describe_tensor = [&](TensorId id) {
    if (!registered.contains(id)) {
      const Tensor& tensor = program.tensors[id];
      TensorDescription& description = inner.emplace_back(names.tensor(id), tensor, api::TensorKind::inner);
      const Stopwatch stopwatch;
      if (tensor.constant) description.attach(tensor.constant->bytes());
      weights_seconds_ += stopwatch.seconds();
      registered[id] = register_tensor(description.get());
      description.drop_data();
    }
    return registered[id];
  };
  for (size_t index = 0; index < program.ops.size(); ++index) {
    OpDescription description(program.ops[index], names.op(index));
    for (api::Param& param : description.params()) {
      if (param.is_tensor != 0) register_tensor(param.tensor);
    }
    library.call(log, api::kGraphAddNode, graph_, description.config(describe_tensor));
  }
}

Profiled CompiledGraph::execute(const Log& log, std::span<const void* const> inputs, std::span<void* const> outputs,
                                ProfileLevel level) {
  using api::kNpuWasReset;
  if (original_) return original_->execute(log, inputs, outputs, level);
  const std::lock_guard lock(context_->run_mutex());
  const std::optional<ChipTurn> turn = context_->backend().library().take_turn();
  try {
    return execute_once(log, inputs, outputs, level);
  } catch (const CallFailed& failure) {
    if (failure.code() != kNpuWasReset && !lost_simulated_memory(failure)) throw;
    log_outcome(log, failure.lines(), Outcome::recovered);
    if (failure.code() != kNpuWasReset) {
      context_->reload(log);
      return execute_once(log, inputs, outputs, level);
    }
  }
  try {
    context_->reload(log);
    Profiled step = execute_once(log, inputs, outputs, level);
    log.write(Severity::warning, "The NPU was reset during a run. Its graph was loaded again, and the run repeated.");
    return step;
  } catch (const CallFailed& failure) {
    throw NpuWasReset(failure.explained(
        "The NPU was reset during a run (QnnGraph_execute returned 1007), and loading its graph again did not help. "
        "Create the session again."));
  }
}

Profiled CompiledGraph::execute_once(const Log& log, std::span<const void* const> inputs,
                                     std::span<void* const> outputs, ProfileLevel level) {
  catch_up(log);
  std::map<const void*, uint32_t> sizes;
  for (size_t i = 0; i < ports_.size(); ++i) {
    const bool is_input = i < inputs.size();
    api::Tensor& port = ports_[i];
    port.data = is_input ? inputs[i] : outputs[i - inputs.size()];
    port.data_size = (is_input ? endpoints_.inputs[i] : endpoints_.outputs[i - inputs.size()]).stored().bytes();
    port.memory_type = 0;
    // An address is registered with one size at a time.
    if (context_->runs_on_shared_memory() && sizes.emplace(port.data, port.data_size).first->second == port.data_size)
      context_->share_if_possible(log, port);
  }
  const std::optional<Profile> profile =
      level == ProfileLevel::off ? std::nullopt : std::make_optional<Profile>(log, context_->backend(), level);
  const Profiled step{Profiled::Step::execute};
  context_->backend().library().call(log, api::kGraphExecute, graph_, ports_.data(), inputs.size(),
                                     ports_.data() + inputs.size(), outputs.size(),
                                     profile ? profile->handle() : nullptr, nullptr);
  return profile ? profile->finish(log, step) : step;
}

void CompiledGraph::apply_adapter(const Log& log, const Bytes& adapter) {
  if (original_) return original_->apply_adapter(log, adapter);
  const std::lock_guard lock(context_->run_mutex());
  catch_up(log);
  send_adapter(log, adapter);
  // A copy, since its file may have changed by the time of a reset.
  adapter_ = Bytes::of(std::string(adapter.text()));
}

void CompiledGraph::send_adapter(const Log& log, const Bytes& adapter) const {
  const api::ContextBuffer buffer{.data = adapter.view.data(), .size = adapter.view.size()};
  context_->backend().library().call(log, api::kContextApplySection, context_->handle(), graph_, api::kUpdatableSection,
                                     &buffer, nullptr, nullptr);
}

}  // namespace hexglass::qnn
