#include "plugin/child_session.h"

#include <algorithm>

namespace hexglass {
namespace {

void choose_npu(Ort::SessionOptions& options, Ort::Env& environment, const std::string& provider,
                const std::string& token) {
  // Only constant folding is wanted. These would rename or merge nodes, which dumps and reports must not see.
  constexpr const char* kRenamingOptimizers =
      "MatMulAddFusion;ReshapeFusion;TransposeOptimizer;CommonSubexpressionElimination;ConstantSharing;"
      "GeluFusionL1;LayerNormFusionL1;Level1_RuleBasedTransformer;DoubleQDQPairsRemover;QDQPropagationTransformer;"
      "WeightBiasQuantization;WhereDummyDq";
  options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
  options.AddConfigEntry("optimization.disable_specified_optimizers", kRenamingOptimizers);
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices, [&](const Ort::ConstEpDevice& device) {
    return device.EpName() != provider || std::string_view(device.EpVendor()) != "Hexglass";
  });
  if (devices.empty()) fail("Hexglass is no longer registered as {}", provider);
  options.AppendExecutionProvider_V2(environment, devices,
                                     std::unordered_map<std::string, std::string>{{kChildTokenKey, token}});
}

std::optional<Shape> fixed_shape(const Ort::TypeInfo& type) {
  const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
  const GraphValue value{.shape = tensor.HasShape() ? std::optional(tensor.GetShape()) : std::nullopt};
  return value.is_static() ? value.shape : std::nullopt;
}

template <typename Data>
Ort::Value host_view(const OrtMemoryInfo* memory, const Buffer<Data>& buffer) {
  const Shape& shape = buffer.tensor.shape;
  return Ort::Value::CreateTensor(memory, const_cast<void*>(buffer.data), buffer.bytes, shape.data(), shape.size(),
                                  static_cast<ONNXTensorElementDataType>(buffer.tensor.type));
}

Ort::ValueInfo declaration(const std::string& name, const TensorType& declared) {
  const Ort::TensorTypeAndShapeInfo tensor(static_cast<ONNXTensorElementDataType>(declared.type), declared.shape);
  return Ort::ValueInfo(name, Ort::TypeInfo::CreateTensorInfo(tensor.GetConst()).GetConst());
}

// Only the model editor takes weights without a copy, and only a serialised model can hold every attribute. So the
// editor turns the weights of a loaded model from inputs into initialisers.
Ort::Model lending(const ChildModel& model, const OrtMemoryInfo* memory) {
  Ort::Graph graph;
  std::vector<Ort::ValueInfo> inputs;
  for (const ChildModel::Input& input : model.inputs) inputs.push_back(declaration(input.name, input.declared));
  // An empty list would leave the inputs as they are.
  if (inputs.empty()) inputs.push_back(declaration("hexglass:unused", {ElementType::float32, {}}));
  graph.SetInputs(inputs);
  for (const auto& [name, weight] : model.borrowed) {
    Ort::Value value = host_view(memory, weight);
    graph.AddInitializer(name, value, /*data_is_external=*/true);
  }
  Ort::Model change(std::vector<Ort::Model::DomainOpsetPair>{});
  change.AddGraph(graph);
  return change;
}

}  // namespace

Ort::Env host_environment() {
  OrtEnv* environment = nullptr;
  Ort::ThrowOnError(Ort::GetApi().CreateEnv(ORT_LOGGING_LEVEL_WARNING, "hexglass", &environment));
  return Ort::Env(environment);
}

std::string ChildTokens::issue(std::shared_ptr<ChildLink> link) {
  const std::lock_guard lock(mutex_);
  return links_.emplace(std::to_string(++issued_), std::move(link)).first->first;
}

std::shared_ptr<ChildLink> ChildTokens::redeem(const std::string& token) {
  const std::lock_guard lock(mutex_);
  const auto entry = links_.extract(token);
  return entry ? entry.mapped() : nullptr;
}

ChildSession::ChildSession(const ChildModel& model, std::shared_ptr<ChildLink> link, ChildTokens& tokens,
                           std::shared_ptr<const ActiveRuns> parent_runs)
    : link_(std::move(link)),
      parent_runs_(std::move(parent_runs)),
      inputs_(model.inputs),
      outputs_(model.output_names),
      output_positions_(model.output_positions) {
  Ort::Env environment = host_environment();
  Ort::SessionOptions options;
  // Its errors come back as a status, and its provider writes to the parent's log.
  options.SetIntraOpNumThreads(model.threads).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL).DisableCpuMemArena();
  // The parent has a pool of the same size, which must get the cores back.
  options.AddConfigEntry("session.force_spinning_stop", "1");
  // It would keep a plan of memory for every shape that it has met.
  if (!link_) options.DisableMemPattern();
  if (model.is_plain)
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).AddConfigEntry("session.disable_prepacking", "1");
  // On x86 without VNNI the CPU's sums of bytes saturate, unless this optimiser changes their type.
  if (model.multiplies_bytes)
    options.SetGraphOptimizationLevel(ORT_ENABLE_EXTENDED).AddConfigEntry("session.x64quantprecision", "1");
  const std::string token = link_ ? tokens.issue(link_) : "";
  try {
    if (link_) choose_npu(options, environment, link_->session->registration->name, token);
    if (model.precompiled.empty()) {
      session_ = Ort::Session::CreateModelEditorSession(environment, model.onnx.data(), model.onnx.size(), options);
      session_.FinalizeModelEditorSession(lending(model, host_memory_), options);
    } else {
      session_ = Ort::Session(environment, model.precompiled.data(), model.precompiled.size(), options);
      const std::vector<std::string> read = session_.GetInputNames();
      std::erase_if(inputs_, [&](const ChildModel::Input& input) { return std::ranges::count(read, input.name) == 0; });
    }
  } catch (...) {
    tokens.redeem(token);
    throw;
  }
  for (const ChildModel::Input& input : inputs_) input_names_.push_back(input.name.c_str());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    output_names_.push_back(outputs_[i].c_str());
    output_shapes_.push_back(model.has_sure_shapes ? fixed_shape(session_.GetOutputTypeInfo(i)) : std::nullopt);
  }
}

Findings ChildSession::run(const Log& /*log*/, Call& call) {
  std::vector<Ort::Value> inputs, outputs;
  for (const ChildModel::Input& input : inputs_) inputs.push_back(host_view(host_memory_, call.input(input.position)));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::optional<Shape>& shape = output_shapes_[i];
    outputs.push_back(shape ? host_view(host_memory_, call.output(output_positions_[i], *shape)) : Ort::Value(nullptr));
  }
  try {
    run_session(inputs, outputs, call.is_from_host());
  } catch (const Ort::Exception& error) {
    const std::exception_ptr failure = link_ ? link_->take_failure() : nullptr;
    if (const std::optional<Alarm> alarm = link_ ? link_->take_findings().alarm : std::nullopt)
      throw AlarmedFailure(fmt::format("A run failed after {}: {}", alarm->text, error.what()), *alarm);
    if (failure) std::rethrow_exception(failure);
    fail("{}", error.what());
  }
  Findings findings = link_ ? link_->take_findings() : Findings();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (output_shapes_[i]) continue;
    const Buffer<void> place = call.output(output_positions_[i], outputs[i].GetTensorTypeAndShapeInfo().GetShape());
    std::copy_n(static_cast<const std::byte*>(outputs[i].GetTensorRawData()), place.bytes,
                static_cast<std::byte*>(place.data));
  }
  return findings;
}

void ChildSession::run_session(const std::vector<Ort::Value>& inputs, std::vector<Ort::Value>& outputs,
                               bool is_from_host) {
  const auto run_with = [&](const OrtRunOptions* options) {
    // An Ort::Value is laid out as the pointer that it holds, as in ONNX Runtime's own wrappers.
    return Ort::Status(Ort::GetApi().Run(
        session_, options, input_names_.data(), reinterpret_cast<const OrtValue* const*>(inputs.data()), inputs.size(),
        output_names_.data(), outputs.size(), reinterpret_cast<OrtValue**>(outputs.data())));
  };
  // With the parent's options, RunOptions.terminate stops the child.
  const OrtRunOptions* parent_options = is_from_host ? parent_runs_->current() : nullptr;
  Ort::Status status = run_with(parent_options);
  // The options may name an arena or an adapter's inputs that only the parent has, and ONNX Runtime can neither copy
  // them in part nor tell whether `terminate` is set. It refuses such a run before any node has run.
  if (!status.IsOK() && status.GetErrorCode() == ORT_INVALID_ARGUMENT && parent_options != nullptr)
    status = run_with(nullptr);
  Ort::ThrowOnError(status);
}

}  // namespace hexglass
