#include "plugin/region_kernel.h"

#include "base/os.h"
#include "base/text.h"
#include "compiler/summary.h"
#include "plugin/import.h"

namespace hexglass {
namespace {

// Wrong shapes are among them, and a service may be sent any number of those.
constexpr size_t kMostUnbuildable = 256;

// "'x' float32[2,3], 'count' = [4]"
std::string describe(const std::vector<RegionInput>& inputs) {
  constexpr size_t kMostShown = 4;
  std::vector<std::string> parts;
  for (const RegionInput& input : inputs) {
    const bool shows_elements = input.elements && input.elements->size() <= kLongestShape;
    parts.push_back(shows_elements ? fmt::format("'{}' = [{}]", input.name, fmt::join(*input.elements, ","))
                                   : fmt::format("'{}' {}", input.name, input.tensor));
  }
  if (parts.size() > kMostShown) {
    parts[kMostShown] = fmt::format("and {} more", parts.size() - kMostShown);
    parts.resize(kMostShown + 1);
  }
  return printable(fmt::to_string(fmt::join(parts, ", ")));
}

// Tells the failure of a child's run, without the generated name of its node. Only our own kernels' text is escaped
// already.
[[noreturn]] void fail_like_child(std::string_view message, const std::string& provider) {
  constexpr std::string_view kLead = "Status Message: ";
  const size_t lead = message.find(kLead);
  if (lead == std::string_view::npos ||
      message.substr(0, lead).find(fmt::format("running {}_", provider)) == std::string_view::npos)
    fail("{}", message);
  throw qnn::BackendError(std::string(message.substr(lead + kLead.size())), {});
}

}  // namespace

RegionKernel::RegionKernel(std::shared_ptr<Session> session, std::shared_ptr<RegionPlan> plan, Opsets opsets,
                           const Ort::ConstNode& fused_node)
    : FusedNode(session->log()),
      session_(std::move(session)),
      plan_(std::move(plan)),
      region_(plan_->region),
      opsets_(std::move(opsets)),
      name_(fused_node.GetName()),
      description_(quoted_list(plan_->node_names(), 2)) {
  std::vector<std::string> inputs, outputs;
  for (const Region::Input& input : region_.inputs) inputs.push_back(region_.graph.values[input.value].name);
  for (const ValueId output : region_.outputs) outputs.push_back(region_.graph.values[output].name);
  input_positions_ = positions_of(inputs, fused_node.GetInputs());
  output_positions_ = positions_of(outputs, fused_node.GetOutputs());
}

std::vector<Ort::ConstValue> RegionKernel::inputs_of(const Ort::KernelContext& context) const {
  std::vector<Ort::ConstValue> inputs;
  for (const size_t position : input_positions_) inputs.push_back(context.GetInput(position));
  return inputs;
}

std::vector<RegionInput> RegionKernel::signature_of(const Ort::KernelContext& context) const {
  std::vector<RegionInput> signature;
  for (size_t i = 0; i < region_.inputs.size(); ++i) {
    const auto [id, role] = region_.inputs[i];
    if (role == Region::Role::weight) continue;
    const Ort::ConstValue value = context.GetInput(input_positions_[i]);
    RegionInput& input = signature.emplace_back(RegionInput{region_.graph.values[id].name, tensor_type_of(value)});
    if (role == Region::Role::size) input.elements = view_of(value).numbers();
  }
  return signature;
}

void RegionKernel::compute(const Ort::KernelContext& context) {
  Child child = on_npu(context);
  const bool is_fixed = child != nullptr;
  if (!is_fixed) child = on_cpu(context);
  std::vector<const OrtValue*> fed;
  for (size_t i = 0; i < region_.inputs.size(); ++i) {
    if (is_fed(region_.inputs[i].role, is_fixed)) fed.push_back(context.GetInput(input_positions_[i]));
  }
  std::unique_lock turn(dump_mutex_, std::defer_lock);
  if (session_->dumper) {
    turn.lock();
    ++*dump_step_;
  }
  try {
    child->run(session_->run_control->current_run(), fed, context, output_positions_);
  } catch (const Ort::Exception& error) {
    fail_like_child(error.what(), session_->registration->name);
  }
}

RegionKernel::Child RegionKernel::on_npu(const Ort::KernelContext& context) {
  const std::vector<RegionInput> signature = signature_of(context);
  std::unique_lock lock(mutex_);
  if (const auto known = children_.find(signature); known != children_.end()) {
    const std::shared_future<Child> child = known->second;
    lock.unlock();
    return child.get();
  }
  if (unbuildable_.contains(signature)) return nullptr;
  if (std::ssize(children_) >= session_->options.max_shapes) {
    lock.unlock();
    exceed_limit(context);
    return nullptr;
  }
  std::packaged_task<Child()> task([&] { return compile(context); });
  const std::shared_future<Child> child = task.get_future();
  children_.emplace(signature, child);
  lock.unlock();
  task();
  // Shapes that fail take up no place.
  try {
    if (Child made = child.get()) return made;
  } catch (...) {
    lock.lock();
    children_.erase(signature);
    throw;
  }
  lock.lock();
  children_.erase(signature);
  if (unbuildable_.size() == kMostUnbuildable) unbuildable_.clear();
  unbuildable_.insert(signature);
  return nullptr;
}

RegionKernel::Child RegionKernel::compile(const Ort::KernelContext& context) {
  const std::vector<RegionInput> signature = signature_of(context);
  const auto order =
      std::make_shared<ChildOrder>(ChildOrder{session_, fmt::format("{}_shape{}", name_, compiles_++), dump_step_});
  Child child;
  std::string obstacle;
  try {
    child = std::make_shared<ChildSession>(region_, opsets_, inputs_of(context), order);
  } catch (const std::exception& error) {
    obstacle = error.what();
  }
  os::return_free_memory();
  if (child || order->failure) {
    session_->update_report([&] {
      std::erase_if(plan_->shapes, [](const ShapePlan& shape) { return shape.has_failed; });
      plan_->shapes.push_back({signature, order->plan, !child});
    });
  }
  if (child) {
    announce(signature, order->plan);
    return child;
  }
  try {
    if (order->failure) std::rethrow_exception(order->failure);
  } catch (const qnn::BackendError& error) {
    // The child's provider has logged the lines.
    throw qnn::BackendError(fmt::format("For {}: {}", describe(signature), error.what()), {});
  } catch (const std::exception& error) {
    fail("For {}: {}", describe(signature), error.what());
  }
  const std::string message =
      fmt::format("Hexglass cannot compile {} for {}: {}", description_, describe(signature), printable(obstacle));
  if (session_->options.fails_on_compile_error) fail("{}", message);
  // If the shapes are simply wrong, the CPU's kernel will say so.
  const std::lock_guard lock(mutex_);
  if (warnings_.insert("").second) log_.write(Severity::warning, message + "\nSuch shapes run on the CPU.");
  return nullptr;
}

void RegionKernel::announce(const std::vector<RegionInput>& inputs, const Plan& plan) {
  for (const CompileFailure& failure : plan.failures) qnn::log_outcome(log_, failure.lines, qnn::Outcome::recovered);
  const std::string warning = fallback_warning(plan);
  if (warning.empty()) return;
  // The same nodes need no second warning for other shapes.
  std::string refused = "\n";
  for (const Verdict& verdict : plan.verdicts) refused += verdict.refusal ? verdict.name + "\n" : "";
  const std::lock_guard lock(mutex_);
  if (warnings_.insert(refused).second)
    log_.write(Severity::warning, fmt::format("For {}: {}", describe(inputs), warning));
}

void RegionKernel::exceed_limit(const Ort::KernelContext& context) {
  const Options& options = session_->options;
  const auto message = [&](std::string_view consequence) {
    return fmt::format(
        "{} now meet {}, and are already compiled for {} (option 'max_shapes'){}. Pad the inputs to a few fixed sizes, "
        "such as a cache of full length with a mask, or raise max_shapes if the shapes recur.",
        description_, describe(signature_of(context)), counted(options.max_shapes, "other shape"), consequence);
  };
  std::call_once(has_exceeded_limit_, [&] { session_->update_report([&] { plan_->exceeded_max_shapes = true; }); });
  if (!options.compiler.allows_cpu_fallback) fail("The nodes {}", message(", while CPU fallback is disabled"));
  std::call_once(session_->has_warned_of_many_shapes, [&] {
    log_.write(Severity::warning, "The nodes " + message(", so this and all further new shapes run on the CPU"));
  });
}

RegionKernel::Child RegionKernel::on_cpu(const Ort::KernelContext& context) {
  std::vector<size_t> ranks;
  for (const RegionInput& input : signature_of(context)) ranks.push_back(input.tensor.shape.size());
  const std::lock_guard lock(cpu_mutex_);
  Child& child = cpu_children_[ranks];
  if (!child) child = std::make_shared<ChildSession>(region_, opsets_, inputs_of(context), nullptr);
  return child;
}

}  // namespace hexglass
