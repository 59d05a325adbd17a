#include "runtime/piece.h"

#include <algorithm>

#include "base/text.h"
#include "base/weights.h"
#include "qnn/messages.h"
#include "runtime/cure_search.h"

namespace hexglass {
namespace {

// Wrong shapes are among them, and a service may be sent any number of those.
constexpr size_t kMostUnbuildable = 256;

int64_t elements_in_signature(const Signature& signature) {
  int64_t count = 0;
  for (const RegionInput& input : signature) count += element_count(input.tensor.shape);
  return count;
}

}  // namespace

Piece::Piece(std::vector<std::string> node_names, const Ports& ports, std::shared_ptr<Executor> first,
             std::optional<Source> source, Listeners listeners)
    : node_names_(std::move(node_names)), ports_(ports), source_(std::move(source)), listeners_(std::move(listeners)) {
  if (first) {
    std::promise<std::shared_ptr<Variant>> built;
    built.set_value(std::make_shared<Variant>(std::move(first)));
    variants_.emplace(Signature(), Kept{built.get_future()});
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
  if (source_ && !has_weights_) std::call_once(borrowing_, [&] { borrow_weights(log, call); });
  if (!padder_ || !padder_->caches() || !FilledCaches::suits(*padder_->caches(), call))
    return answer_despite_reset(log, call);
  FilledCaches filled(*padder_->caches(), call);
  answer_despite_reset(log, filled);
  filled.write_back();
} catch (Error& error) {
  error.complete({.stage = ErrorStage::run, .nodes = node_names_});
  throw;
}

// A graph that was compiled in this process has no binary, unless its dead context still gives one.
void Piece::answer_despite_reset(const Log& log, Call& call) try {
  answer(log, call);
} catch (const qnn::NpuWasReset& reset) {
  if (!source_) throw;
  qnn::log_outcome(log, reset.lines(), qnn::Outcome::recovered);
  drop_variants();
  answer(log, call);
  log.write(Severity::warning, "The NPU was reset during a run. Its graph was compiled again, and the run repeated.");
}

void Piece::answer(const Log& log, Call& call) {
  const Signature signature = signature_of(call);
  const std::shared_ptr<const Fitting> fitting =
      padder_ && !is_worth_exact_shapes(signature) ? padder_->fitting_for(log, call, signature) : nullptr;
  const int64_t elements = elements_in_signature(signature);
  if (fitting) {
    Signature bucket = signature;
    for (size_t i = 0; i < bucket.size(); ++i)
      bucket[i].tensor.shape = fitting->padded_shapes().at(keyed_inputs_[i].position);
    std::call_once(first_padding_, [&] { drop_passing_shapes(bucket); });
    const char* reason = run_variant(log, call, bucket, fitting);
    if (reason == nullptr) return listeners_.tally->count_elements(elements, fitting->padded_elements());
    if (reason == std::string_view("max_shapes")) return run_on_cpu(log, call, signature, reason);
    // The padding itself may be what raises the alarms.
    if (reason == std::string_view("no_cure")) padder_->stop(log, "a bucket has left the NPU");
  }
  if (const char* reason = run_variant(log, call, signature, nullptr)) return run_on_cpu(log, call, signature, reason);
  if (padder_) padder_->note_exact_run(call);
  if (elements > 0) listeners_.tally->count_elements(elements, elements);
}

// Buckets take the place of the shapes that came once, before anything showed that they vary.
void Piece::drop_passing_shapes(const Signature& but) {
  std::vector<Dropped> dropped;
  std::unique_lock lock(mutex_);
  for (auto next = variants_.begin(); next != variants_.end();) {
    const auto kept = next++;
    if (!kept->second.has_recurred && std::is_neq(kept->first <=> but)) dropped.push_back(variants_.extract(kept));
  }
  lock.unlock();
  for (const Dropped& each : dropped) source_.value().maker->note_dropped(each.key(), /*is_for_room=*/false);
}

// An application that has settled on one shape should not pay for padding for ever.
bool Piece::is_worth_exact_shapes(const Signature& signature) {
  constexpr int kSettled = 64;
  const std::lock_guard lock(mutex_);
  if (std::is_neq(streak_.first <=> signature)) streak_ = {signature, 0};
  streak_.second = std::min(streak_.second + 1, kSettled);
  const bool has_room = variants_.size() < source_.value().most_variants && !unbuildable_.contains(signature);
  return is_on_cpu_ || variants_.contains(signature) || (streak_.second == kSettled && has_room);
}

const char* Piece::run_variant(const Log& log, Call& call, const Signature& signature,
                               const std::shared_ptr<const Fitting>& fitting) {
  const char* cpu_reason = nullptr;
  const std::shared_ptr<Variant> variant = variant_for(log, signature, cpu_reason);
  if (!variant) return cpu_reason;
  // Each further round follows a repair, and those are few.
  while (true) {
    const std::shared_ptr<Tenure> tenure = variant->tenure();
    if (!tenure->executor) return tenure->cpu_reason;
    if (!verifier_) run_unchecked(log, call, *tenure->executor, fitting.get());
    if (!verifier_ || verifier_->run(log, call, signature, fitting, variant, tenure)) return nullptr;
  }
}

void Piece::run_unchecked(const Log& log, Call& call, Executor& executor, const Fitting* fitting) const {
  const Findings findings = run_fitted(log, executor, call, fitting);
  if (listeners_.parent) return listeners_.parent(findings);
  if (const std::optional<Alarm>& alarm = findings.alarm) {
    throw Error(fmt::format("The NPU's answer was withheld, since {}. A precompiled model has no nodes for the CPU to "
                            "run. `hexglass compile --inputs` with such inputs looks for a cure.",
                            alarm->text),
                {.cause = ErrorCause::numbers, .nodes = {alarm->node}});
  }
  listeners_.tally->count_npu_run();
}

void Piece::run_on_cpu(const Log& log, Call& call, const Signature& signature, const char* reason) {
  cpu_executor(signature, call)->run(log, call);
  listeners_.tally->count_cpu_run(reason);
}

void Piece::borrow_weights(const Log& log, const Call& call) {
  const Source& source = source_.value();
  for (const Input& weight : weight_inputs_)
    weights_.insert_or_assign(weight.name, HeldTensor{call.input(weight.position)});
  bool is_stale = std::ranges::any_of(source.compiled_weights, [&](const auto& compiled) {
    const HeldTensor& lent = weights_.at(compiled.first);
    return view_of_onnx(lent.tensor, lent.data).digest() != compiled.second;
  });
  if (source.workshop && source.pads) padder_ = Padder::for_region(source.region, ports_, weights_, *source.workshop);
  if (source.workshop && source.verify.mode != VerifySettings::Mode::off) {
    const auto current = [this] {
      const std::lock_guard lock(mutex_);
      return source_.value().recipe;
    };
    verifier_.emplace(source.verify, source.region, ports_, weights_, *source.maker, *source.workshop,
                      *listeners_.tally,
                      Repairer::Recipes{current, [this](const RepairRecord& repair) { add_cure(repair); }});
    for (const RepairRecord& repair : source.workshop->recall(weights_)) {
      add_cure(repair);
      listeners_.tally->add(repair);
      log.write(repair.cpu_nodes.empty() ? Severity::info : Severity::warning,
                "From an earlier process, by the option cache_dir: " + printable(repair.message));
      is_stale = true;
    }
  }
  std::map<Signature, Kept> stale;
  const std::lock_guard lock(mutex_);
  if (is_stale) stale.swap(variants_);
  has_weights_ = true;
}

void Piece::add_cure(const RepairRecord& repair) {
  const std::lock_guard lock(mutex_);
  Recipe& recipe = source_.value().recipe;
  recipe = with_cure(recipe, repair);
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

std::shared_ptr<Variant> Piece::variant_for(const Log& log, const Signature& signature, const char*& cpu_reason) {
  std::unique_lock lock(mutex_);
  cpu_reason = is_on_cpu_ ? "requested" : "cannot_compile";
  ++runs_;
  if (const auto known = variants_.find(signature); known != variants_.end()) {
    known->second.last_run = runs_;
    known->second.has_recurred = true;
    const FutureVariant future = known->second.variant;
    lock.unlock();
    return future.get();
  }
  if (is_on_cpu_ || unbuildable_.contains(signature)) return nullptr;
  const Source& source = source_.value();
  if (variants_.size() < source.most_variants) return add_variant(log, signature, lock);
  const auto idlest = std::ranges::min_element(variants_, {}, [](const auto& kept) { return kept.second.last_run; });
  if (!source.verify.may_use_cpu || turnover_.admits(signature, runs_, idlest->second.last_run)) {
    turnover_.note_dropped(idlest->first);
    return add_variant(log, signature, lock, variants_.extract(idlest));
  }
  lock.unlock();
  cpu_reason = "max_shapes";
  source.maker->note_no_room(log, signature, source.most_variants);
  return nullptr;
}

// Takes `lock` held, and leaves it released.
std::shared_ptr<Variant> Piece::add_variant(const Log& log, const Signature& signature,
                                            std::unique_lock<std::mutex>& lock, Dropped dropped) {
  std::promise<std::shared_ptr<Variant>> promise;
  variants_.emplace(signature, Kept{promise.get_future(), runs_});
  const Recipe recipe = source_.value().recipe;
  lock.unlock();
  std::shared_ptr<Variant> variant;
  try {
    if (dropped) source_->maker->note_dropped(dropped.key(), /*is_for_room=*/true);
    // Its memory is free for the build.
    dropped = {};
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

std::shared_ptr<Executor> Piece::cpu_executor(const Signature& signature, const Call& call) {
  std::vector<size_t> ranks;
  for (const RegionInput& input : signature) ranks.push_back(input.tensor.shape.size());
  const std::lock_guard lock(cpu_mutex_);
  std::shared_ptr<Executor>& executor = cpu_executors_[ranks];
  if (!executor) executor = source_.value().maker->for_cpu(signature, weights_, call.threads());
  return executor;
}

void Piece::replace_executors(const std::function<std::shared_ptr<Tenure>(const Signature&)>& make) {
  std::unique_lock lock(mutex_);
  // Nothing can be built before a run has lent the weights, so that run builds it.
  if (!has_weights_) return variants_.clear();
  const std::map<Signature, Kept> variants = variants_;
  lock.unlock();
  // All are made before any is replaced, so that a failure changes nothing.
  std::vector<std::pair<std::shared_ptr<Variant>, std::shared_ptr<Tenure>>> made;
  for (const auto& [signature, kept] : variants) {
    std::shared_ptr<Variant> variant;
    try {
      variant = kept.variant.get();
    } catch (const std::exception&) {
      // The run that began this build has got the error.
      continue;
    }
    if (variant) made.emplace_back(variant, make(signature));
  }
  for (const auto& [variant, tenure] : made) variant->replace(tenure);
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
      return std::make_shared<Tenure>(executor, "cannot_compile");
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
  replace_executors([](const Signature& /*signature*/) { return std::make_shared<Tenure>(nullptr, "requested"); });
}

void Piece::drop_variants() {
  // They are freed once the locks are released.
  std::map<Signature, Kept> variants;
  std::map<std::vector<size_t>, std::shared_ptr<Executor>> on_cpu;
  const std::scoped_lock locks(change_mutex_, mutex_, cpu_mutex_);
  variants.swap(variants_);
  on_cpu.swap(cpu_executors_);
}

}  // namespace hexglass
