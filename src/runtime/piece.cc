#include "runtime/piece.h"

namespace hexglass {
namespace {

// Wrong shapes are among them, and a service may be sent any number of those.
constexpr size_t kMostUnbuildable = 256;

}  // namespace

Piece::Piece(std::vector<std::string> node_names, const Ports& ports, std::shared_ptr<Executor> first,
             std::optional<Source> source)
    : node_names_(std::move(node_names)), source_(std::move(source)) {
  if (first) {
    std::promise<std::shared_ptr<Variant>> built;
    built.set_value(std::make_shared<Variant>(std::move(first)));
    variants_.emplace(Signature(), built.get_future());
  }
  if (!source_) return;
  const Region& region = *source_->region;
  const std::vector<std::string> names = region.input_names();
  const std::vector<size_t> positions = positions_among(ports.inputs, names);
  for (size_t i = 0; i < names.size(); ++i) {
    const Region::Role role = region.inputs[i].role;
    if (role != Region::Role::fixed)
      (role == Region::Role::weight ? weight_inputs_ : keyed_inputs_).push_back({names[i], positions[i], role});
  }
}

void Piece::run(const Log& log, Call& call) try {
  if (source_ && !has_weights_) std::call_once(borrowing_, [&] { borrow_weights(call); });
  executor_for(log, signature_of(call))->run(log, call);
} catch (Error& error) {
  error.complete({.stage = ErrorStage::run, .nodes = node_names_});
  throw;
}

void Piece::borrow_weights(const Call& call) {
  for (const Input& weight : weight_inputs_) weights_.emplace(weight.name, call.input(weight.position));
  has_weights_ = true;
}

Signature Piece::signature_of(const Call& call) const {
  Signature signature;
  for (const Input& input : keyed_inputs_) {
    Buffer<const void> value = call.input(input.position);
    RegionInput& entry = signature.emplace_back(RegionInput{input.name, std::move(value.tensor)});
    if (input.role == Region::Role::size) entry.bytes.emplace(static_cast<const char*>(value.data), value.bytes);
  }
  return signature;
}

std::shared_ptr<Executor> Piece::executor_for(const Log& log, const Signature& signature) {
  std::shared_ptr<Variant> variant;
  std::unique_lock lock(mutex_);
  if (const auto known = variants_.find(signature); known != variants_.end()) {
    const FutureVariant future = known->second;
    lock.unlock();
    variant = future.get();
  } else if (is_on_cpu_ || unbuildable_.contains(signature)) {
    lock.unlock();
  } else if (variants_.size() >= source_.value().most_variants) {
    lock.unlock();
    source_->maker->note_no_room(log, signature);
  } else {
    variant = add_variant(log, signature, lock);
  }
  return variant ? variant->executor() : cpu_executor(signature);
}

// Takes `lock` held, and leaves it released.
std::shared_ptr<Variant> Piece::add_variant(const Log& log, const Signature& signature,
                                            std::unique_lock<std::mutex>& lock) {
  std::promise<std::shared_ptr<Variant>> promise;
  variants_.emplace(signature, promise.get_future());
  const Recipe recipe = source_.value().recipe;
  lock.unlock();
  std::shared_ptr<Variant> variant;
  try {
    // Threads that wait for this build share its error, so that is complete before they see it.
    const std::shared_ptr<Executor> executor = with_error_fields({.stage = ErrorStage::run, .nodes = node_names_}, [&] {
      return source_->maker->for_npu(log, signature, recipe, weights_);
    });
    if (executor) variant = std::make_shared<Variant>(executor);
  } catch (...) {
    promise.set_exception(std::current_exception());
    // Shapes that fail take up no place.
    const std::lock_guard again(mutex_);
    variants_.erase(signature);
    throw;
  }
  promise.set_value(variant);
  if (variant) return variant;
  const std::lock_guard again(mutex_);
  variants_.erase(signature);
  if (unbuildable_.size() == kMostUnbuildable) unbuildable_.clear();
  unbuildable_.insert(signature);
  return nullptr;
}

std::shared_ptr<Executor> Piece::cpu_executor(const Signature& signature) {
  std::vector<size_t> ranks;
  for (const RegionInput& input : signature) ranks.push_back(input.tensor.shape.size());
  const std::lock_guard lock(cpu_mutex_);
  std::shared_ptr<Executor>& executor = cpu_executors_[ranks];
  if (!executor) executor = source_.value().maker->for_cpu(signature, weights_);
  return executor;
}

void Piece::replace_executors(const std::function<std::shared_ptr<Executor>(const Signature&)>& make) {
  std::unique_lock lock(mutex_);
  // Nothing can be built before a run has lent the weights, so that run builds it.
  if (!has_weights_) return variants_.clear();
  const std::map<Signature, FutureVariant> variants = variants_;
  lock.unlock();
  // All are made before any is replaced, so that a failure changes nothing.
  std::vector<std::pair<std::shared_ptr<Variant>, std::shared_ptr<Executor>>> made;
  for (const auto& [signature, future] : variants) {
    std::shared_ptr<Variant> variant;
    try {
      variant = future.get();
    } catch (const std::exception&) {
      // The run that began this build has got the error.
      continue;
    }
    if (variant) made.emplace_back(variant, make(signature));
  }
  for (const auto& [variant, executor] : made) variant->replace(executor);
}

void Piece::rebuild(const Log& log, const Recipe& recipe) {
  const std::lock_guard change(change_mutex_);
  Source& source = source_.value();
  const auto adopt = [&](Recipe other, bool is_on_cpu) {
    const std::lock_guard lock(mutex_);
    unbuildable_.clear();
    return std::pair(std::exchange(source.recipe, std::move(other)), std::exchange(is_on_cpu_, is_on_cpu));
  };
  const auto [earlier, was_on_cpu] = adopt(recipe, false);
  try {
    replace_executors([&](const Signature& signature) {
      const std::shared_ptr<Executor> executor = source.maker->for_npu(log, signature, recipe, weights_);
      return executor ? executor : cpu_executor(signature);
    });
  } catch (...) {
    adopt(earlier, was_on_cpu);
    throw;
  }
}

void Piece::move_to_cpu() {
  const std::lock_guard change(change_mutex_);
  std::unique_lock lock(mutex_);
  is_on_cpu_ = true;
  lock.unlock();
  replace_executors([&](const Signature& signature) { return cpu_executor(signature); });
}

void Piece::drop_variants() {
  // They are freed once the locks are released.
  std::map<Signature, FutureVariant> variants;
  std::map<std::vector<size_t>, std::shared_ptr<Executor>> on_cpu;
  const std::scoped_lock locks(change_mutex_, mutex_, cpu_mutex_);
  variants.swap(variants_);
  on_cpu.swap(cpu_executors_);
}

}  // namespace hexglass
