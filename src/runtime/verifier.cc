#include "runtime/verifier.h"

#include <algorithm>
#include <cstring>

#include "base/os.h"
#include "base/text.h"

namespace hexglass {
namespace {

// A Variant that is wrong again after so many cures goes to the CPU.
constexpr int kMostRepairs = 3;

// Notes where the results go. The application may have bound one to the memory of an input.
class OverlapSpotter final : public Call {
 public:
  explicit OverlapSpotter(Call& call) : call_(call) {}

  Buffer<const void> input(size_t position) const override { return call_.input(position); }
  Buffer<void> output(size_t position, const Shape& shape) override {
    Buffer<void> buffer = call_.output(position, shape);
    results_.emplace_back(static_cast<const std::byte*>(buffer.data), buffer.bytes);
    return buffer;
  }

  bool has_overwritten(const Sample::Inputs& inputs) const {
    return std::ranges::any_of(inputs, [&](const auto& input) {
      const auto* first = static_cast<const std::byte*>(input.second.data);
      return std::ranges::any_of(results_, [&](std::span<const std::byte> result) {
        return std::less()(first, result.data() + result.size()) &&
               std::less()(result.data(), first + input.second.bytes);
      });
    });
  }

 private:
  Call& call_;
  std::vector<std::span<const std::byte>> results_;
};

// The host's results, from inputs that may be copies.
class WithInputs final : public Call {
 public:
  WithInputs(Call& call, const Sample::Inputs& inputs) : call_(call), inputs_(inputs) {}

  Buffer<const void> input(size_t position) const override { return inputs_.at(position); }
  Buffer<void> output(size_t position, const Shape& shape) override { return call_.output(position, shape); }

 private:
  Call& call_;
  const Sample::Inputs& inputs_;
};

bool is_all_one_value(const Buffer<const void>& input) {
  const size_t size = element_size(input.tensor.type);
  const auto* bytes = static_cast<const std::byte*>(input.data);
  return input.bytes <= size || std::memcmp(bytes, bytes + size, input.bytes - size) == 0;
}

}  // namespace

// One run, from the NPU's try to whoever answers it.
class Verifier::Attempt {
 public:
  Attempt(Verifier& verifier, const Log& log, Call& call, const Signature& signature,
          const std::shared_ptr<const Fitting>& fitting, const std::shared_ptr<Variant>& variant,
          const std::shared_ptr<Tenure>& tenure)
      : verifier_(verifier),
        settings_(verifier.settings_),
        log_(log),
        call_(call),
        signature_(signature),
        fitting_(fitting),
        variant_(variant),
        tenure_(tenure) {}

  bool run() {
    std::unique_lock lock(tenure_->mutex);
    const bool stands_in = tenure_->is_under_repair && settings_.may_use_cpu,
               is_new = verifier_.can_check_ && !tenure_->probation.is_over();
    lock.unlock();
    if (stands_in) return answer_from_cpu("repairing");
    is_uniform_ = is_new && has_uniform_inputs();
    lock.lock();
    const bool is_due = verifier_.can_check_ && (settings_.mode == VerifySettings::Mode::always ||
                                                 (is_new && tenure_->probation.is_due(is_uniform_)));
    lock.unlock();
    if (is_due) take_inputs(/*copies=*/true);
    // The CPU goes first, so that its memory is free again when the NPU's first run takes its own.
    if (is_due) expected_ = expectation();
    if (is_due && settings_.mode != VerifySettings::Mode::always) os::return_free_memory();

    OverlapSpotter spotter(call_);
    std::exception_ptr failure;
    try {
      findings_ = run_fitted(log_, *tenure_->executor, spotter, fitting_.get());
    } catch (const AlarmedFailure& alarmed) {
      failure = std::current_exception();
      findings_.alarm = alarmed.alarm();
    }
    lock.lock();
    tenure_->probation.note_run(findings_.alarm.has_value());
    const bool is_unfamiliar =
        !findings_.alarm && !is_due && verifier_.can_check_ && tenure_->probation.is_unfamiliar(findings_);
    lock.unlock();
    if (!findings_.alarm && !is_due && !is_unfamiliar) return accept();

    if (!is_due) take_inputs(/*copies=*/false);
    if (!is_due && spotter.has_overwritten(inputs_)) return without_inputs();
    if (failure && !settings_.may_use_cpu) std::rethrow_exception(failure);
    // An alarm in one of the first runs is hardly an odd request's, and gets its repair at once.
    if (findings_.alarm && settings_.may_use_cpu && (failure || is_about_input() || !is_due)) return rescue();
    return check();
  }

 private:
  bool has_uniform_inputs() const {
    bool has_list = false;
    for (const size_t position : verifier_.input_positions_) {
      const Buffer<const void> input = call_.input(position);
      if (!is_all_one_value(input)) return false;
      has_list = has_list || element_count(input.tensor.shape) > 1;
    }
    return has_list;
  }

  void take_inputs(bool copies) {
    for (const size_t position : verifier_.input_positions_) {
      const Buffer<const void> input = call_.input(position);
      if (!inputs_[position].owner) inputs_[position] = copies ? HeldTensor::copy_of(input) : HeldTensor{input};
    }
  }

  // Of the Piece's own, and not of a partition within it.
  bool is_about_input() const {
    return findings_.alarm && !findings_.alarm->input.empty() &&
           std::ranges::count(verifier_.ports_.inputs, findings_.alarm->input) > 0;
  }

  bool accept() const {
    verifier_.tally_.count_npu_run();
    return true;
  }

  [[noreturn]] static void refuse_run(const Alarm& alarm, std::string_view why) {
    throw Error(fmt::format("The NPU's answer was withheld, since {}. {}", alarm.text, why),
                {.cause = ErrorCause::numbers,
                 .nodes = alarm.node.empty() ? std::vector<std::string>() : std::vector{alarm.node}});
  }

  bool without_inputs() const {
    const std::lock_guard lock(tenure_->mutex);
    tenure_->probation.ask_for_check();
    if (!findings_.alarm) return accept();
    refuse_run(*findings_.alarm,
               "The CPU cannot take over, since an output has been written over an input. Repeat the run with its "
               "inputs restored.");
  }

  std::shared_ptr<Executor> plain_cpu(std::shared_ptr<Executor> Tenure::*kept, const Region& region,
                                      const Ports& ports) const {
    std::unique_lock lock(tenure_->mutex);
    if (std::shared_ptr<Executor> known = *tenure_.*kept) return known;
    lock.unlock();
    const std::shared_ptr<Executor> made = verifier_.workshop_.plain_cpu(region, ports, signature_, verifier_.weights_);
    lock.lock();
    return *tenure_.*kept = made;
  }

  bool answer_from_cpu(const char* reason) {
    if (inputs_.empty()) take_inputs(/*copies=*/false);
    WithInputs call(call_, inputs_);
    plain_cpu(&Tenure::stand_in, *verifier_.region_, verifier_.ports_)->run(log_, call);
    verifier_.tally_.count_cpu_run(reason);
    return true;
  }

  // Nothing if the CPU cannot run the nodes, as with an op of the user's package.
  std::optional<Expectation> expectation() {
    if (!verifier_.can_check_) return std::nullopt;
    const Checker& checker = verifier_.checker_;
    std::shared_ptr<Executor> reference;
    try {
      reference = plain_cpu(&Tenure::reference, checker.region(), checker.ports());
      return checker.expect(log_, *reference, inputs_, verifier_.weights_);
    } catch (const std::exception& error) {
      // A run that the CPU refuses may be one bad request, which must not end the checks.
      if (!reference) verifier_.can_check_ = false;
      log_.write(Severity::info,
                 fmt::format("The CPU cannot run a partition's nodes, so they are watched but not checked: {}",
                             printable(error.what())));
      return std::nullopt;
    }
  }

  bool check() {
    std::optional<Expectation> expected = expected_ ? std::move(expected_) : expectation();
    if (!expected && findings_.alarm) refuse_run(*findings_.alarm, "The CPU cannot run these nodes.");
    if (!expected) return accept();
    std::optional<Alarm> fault = expected->fault_in(call_);
    verifier_.tally_.count_check();
    // Without the CPU to answer, an alarm that has done no harm must not fail the run.
    if (!fault && settings_.may_use_cpu) fault = findings_.alarm;
    if (!fault) {
      std::shared_ptr<Executor> spent;
      const std::lock_guard lock(tenure_->mutex);
      tenure_->probation.note_passed(findings_, is_uniform_);
      if (tenure_->probation.is_over() && settings_.mode != VerifySettings::Mode::always && !findings_.alarm)
        spent.swap(tenure_->reference);
      return accept();
    }
    if (is_about_input()) refuse_run(*findings_.alarm, kNoFallback);
    const Alarm alarm = findings_.alarm.value_or(*fault);
    if (settings_.may_use_cpu) expected->copy_into(call_);
    const std::shared_future<void> repair = begin_repair(alarm, std::move(*expected));
    if (settings_.may_use_cpu) {
      verifier_.tally_.count_cpu_run(format_as(alarm.kind));
      if (!repair.valid()) give_up(alarm);
      return true;
    }
    if (repair.valid()) repair.wait();
    if (variant_->tenure() == tenure_)
      refuse_run(alarm, fmt::format("Cure: none was found on the NPU. {}", kNoFallback));
    restore_inputs();
    return false;
  }

  // For another try, where a result shares their memory.
  void restore_inputs() const {
    for (const auto& [position, kept] : inputs_) {
      const Buffer<const void> input = call_.input(position);
      if (input.bytes > 0 && std::memcmp(input.data, kept.data, input.bytes) != 0)
        std::memcpy(const_cast<void*>(input.data), kept.data, input.bytes);
    }
  }

  // Gives the repair that is under way, if any is.
  std::shared_future<void> begin_repair(const Alarm& alarm, Expectation expected) {
    take_inputs(/*copies=*/true);
    const std::lock_guard lock(tenure_->mutex);
    // Nothing but a check would show this fault again.
    if (alarm.kind == Alarm::Kind::failed_check) tenure_->probation.never_end();
    if (!tenure_->repair.valid() && tenure_->earlier_repairs < kMostRepairs)
      verifier_.repairer_.start({variant_, tenure_, signature_, fitting_, alarm, inputs_, std::move(expected)},
                                verifier_.weights_);
    return tenure_->is_under_repair ? tenure_->repair : std::shared_future<void>();
  }

  // For a Variant that will get no more repairs. The watch can go on finding the odd run, but not what only a check
  // shows.
  void give_up(const Alarm& alarm) const {
    constexpr int kHabit = 8;
    std::unique_lock lock(tenure_->mutex);
    const bool is_habit = tenure_->probation.alarms_within(kHabit) == kHabit;
    lock.unlock();
    if (alarm.kind != Alarm::Kind::failed_check && !is_habit) return;
    variant_->replace(std::make_shared<Tenure>(nullptr, "no_cure"), tenure_.get());
    // A repair that found nothing has said that the CPU answers.
    if (tenure_->earlier_repairs < kMostRepairs && alarm.kind != Alarm::Kind::failed_check) return;
    verifier_.warn_once(
        log_, "no_cure",
        fmt::format("The NPU's answer was withheld again, since {}. Its whole partition now runs on the CPU.",
                    alarm.text));
  }

  // One odd request changes nothing. An alarm that comes again is the model's way, and so is an input that never fits.
  bool rescue() {
    const Alarm alarm = findings_.alarm.value();
    std::unique_lock lock(tenure_->mutex);
    const Probation& record = tenure_->probation;
    const bool is_repeated = !is_about_input() ? record.alarms_within(16) > 1
                                               : alarm.kind == Alarm::Kind::out_of_range_input &&
                                                     !record.has_run_clean() && record.alarms_within(16) > 7;
    const bool is_told = tenure_->repair.valid();
    lock.unlock();
    std::optional<Expectation> expected = is_repeated && !is_told ? expectation() : std::nullopt;
    const bool is_repairing = expected && begin_repair(alarm, std::move(*expected)).valid();
    try {
      answer_from_cpu(format_as(alarm.kind));
    } catch (const std::exception& error) {
      refuse_run(alarm, fmt::format("The CPU fails too: {}", error.what()));
    }
    if (is_repeated && !is_repairing && !is_about_input()) give_up(alarm);
    if (!is_repairing && !is_told) {
      verifier_.warn_once(
          log_, format_as(alarm.kind),
          fmt::format("The NPU's answer was withheld, since {}. Cure: the CPU answers such runs, and all "
                      "others stay on the NPU.",
                      alarm.text));
    }
    return true;
  }

  static constexpr const char* kNoFallback = "To have the CPU answer instead, remove session.disable_cpu_ep_fallback.";

  Verifier& verifier_;
  const VerifySettings& settings_;
  const Log& log_;
  Call& call_;
  const Signature& signature_;
  const std::shared_ptr<const Fitting>& fitting_;
  const std::shared_ptr<Variant>& variant_;
  const std::shared_ptr<Tenure>& tenure_;
  bool is_uniform_ = false;
  Sample::Inputs inputs_;
  std::optional<Expectation> expected_;
  Findings findings_;
};

Verifier::Verifier(VerifySettings settings, std::shared_ptr<const Region> region, Ports ports, const Weights& weights,
                   ExecutorMaker& maker, Workshop& workshop, Tally& tally, Repairer::Recipes recipes)
    : settings_(settings),
      region_(std::move(region)),
      ports_(std::move(ports)),
      weights_(weights),
      workshop_(workshop),
      tally_(tally),
      checker_(*region_, ports_),
      repairer_(settings, maker, workshop, checker_, tally, std::move(recipes)) {
  const std::vector<size_t> positions = positions_among(ports_.inputs, region_->input_names());
  for (size_t i = 0; i < positions.size(); ++i) {
    if (region_->inputs[i].role != Region::Role::weight) input_positions_.push_back(positions[i]);
  }
}

bool Verifier::run(const Log& log, Call& call, const Signature& signature,
                   const std::shared_ptr<const Fitting>& fitting, const std::shared_ptr<Variant>& variant,
                   const std::shared_ptr<Tenure>& tenure) {
  return Attempt(*this, log, call, signature, fitting, variant, tenure).run();
}

void Verifier::warn_once(const Log& log, const std::string& subject, const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (warnings_.insert(subject).second) log.write_finding(printable(text));
}

}  // namespace hexglass
