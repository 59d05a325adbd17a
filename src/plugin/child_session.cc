#include "plugin/child_session.h"

#include <algorithm>

namespace hexglass {
namespace {

thread_local const std::shared_ptr<ChildOrder>* placed_order = nullptr;

struct PlacedOrder {
  explicit PlacedOrder(const std::shared_ptr<ChildOrder>& order) { placed_order = &order; }
  PlacedOrder(const PlacedOrder&) = delete;
  PlacedOrder& operator=(const PlacedOrder&) = delete;
  ~PlacedOrder() { placed_order = nullptr; }
};

// The process has one, and this only holds it.
Ort::Env host_environment() {
  OrtEnv* environment = nullptr;
  Ort::ThrowOnError(Ort::GetApi().CreateEnv(ORT_LOGGING_LEVEL_WARNING, "hexglass", &environment));
  return Ort::Env(environment);
}

void choose_npu(Ort::SessionOptions& options, Ort::Env& environment, const std::string& provider) {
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
  options.AppendExecutionProvider_V2(environment, devices, Ort::KeyValuePairs());
}

std::optional<Shape> fixed_shape(const Ort::TypeInfo& type) {
  const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
  const GraphValue value{.shape = tensor.HasShape() ? std::optional(tensor.GetShape()) : std::nullopt};
  return value.is_static() ? value.shape : std::nullopt;
}

}  // namespace

std::shared_ptr<ChildOrder> ChildOrder::current() { return placed_order != nullptr ? *placed_order : nullptr; }

ChildSession::ChildSession(const Region& region, const Opsets& opsets, const std::vector<Ort::ConstValue>& inputs,
                           const std::shared_ptr<ChildOrder>& order) {
  const bool is_fixed = order != nullptr;
  Ort::Env environment = host_environment();
  Ort::SessionOptions options;
  // Its errors come back as a status, and its provider writes to the parent's log.
  options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL).DisableCpuMemArena();
  if (order) choose_npu(options, environment, order->session->registration->name);
  const PlacedOrder placed(order);
  session_ = Ort::Session(environment, child_model(region, opsets, inputs, is_fixed), options);

  for (const auto [value, role] : region.inputs) {
    if (is_fed(role, is_fixed)) input_names_.push_back(region.graph.values[value].name.c_str());
  }
  for (const ValueId value : region.outputs) {
    output_shapes_.push_back(is_fixed && !region.has_doubtful_shapes
                                 ? fixed_shape(session_.GetOutputTypeInfo(output_names_.size()))
                                 : std::nullopt);
    output_names_.push_back(region.graph.values[value].name.c_str());
  }
}

void ChildSession::run(const OrtRunOptions* parent_options, const std::vector<const OrtValue*>& fed,
                       const Ort::KernelContext& context, const std::vector<size_t>& positions) {
  std::vector<OrtValue*> outputs(positions.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const std::optional<Shape>& shape = output_shapes_[i]) outputs[i] = context.GetOutput(positions[i], *shape);
  }
  const auto run_with = [&](const OrtRunOptions* options) {
    return Ort::Status(Ort::GetApi().Run(session_, options, input_names_.data(), fed.data(), fed.size(),
                                         output_names_.data(), outputs.size(), outputs.data()));
  };
  Ort::Status status = run_with(parent_options);
  // The options may name an arena or an adapter's inputs that only the parent has, and ONNX Runtime can neither copy
  // them in part nor tell whether `terminate` is set. It refuses such a run before any node has run.
  if (!status.IsOK() && status.GetErrorCode() == ORT_INVALID_ARGUMENT && parent_options != nullptr)
    status = run_with(nullptr);
  Ort::ThrowOnError(status);
  std::map<size_t, Ort::Value> allocated;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!output_shapes_[i]) allocated.emplace(positions[i], outputs[i]);
  }
  for (const auto& [position, result] : allocated) {
    Ort::UnownedValue output = context.GetOutput(position, result.GetTensorTypeAndShapeInfo().GetShape());
    std::copy_n(static_cast<const std::byte*>(result.GetTensorRawData()), result.GetTensorSizeInBytes(),
                static_cast<std::byte*>(output.GetTensorMutableRawData()));
  }
}

}  // namespace hexglass
