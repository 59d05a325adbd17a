#include "runtime/repairer.h"

#include "base/os.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "runtime/cure_search.h"

namespace hexglass {

Repairer::Repairer(VerifySettings settings, ExecutorMaker& maker, Workshop& workshop, const Checker& checker,
                   Tally& tally, Recipes recipes)
    : settings_(settings),
      maker_(maker),
      workshop_(workshop),
      checker_(checker),
      tally_(tally),
      recipes_(std::move(recipes)) {}

Repairer::~Repairer() {
  is_stopping_ = true;
  for (const std::shared_future<void>& repair : repairs_) repair.wait();
}

void Repairer::start(Case wrong, const Weights& weights) {
  const std::lock_guard lock(mutex_);
  if (!host_) host_ = workshop_.hold_host();
  std::shared_ptr<const Weights> copies = copied_weights_.lock();
  if (!copies) {
    Weights fresh;
    for (const auto& [name, weight] : weights) fresh.emplace(name, HeldTensor::copy_of(weight));
    copied_weights_ = copies = std::make_shared<const Weights>(std::move(fresh));
  }
  Tenure& tenure = *wrong.tenure;
  struct Job {
    // First, so that it ends last.
    qnn::BackgroundWork work;
    Case wrong;
    std::shared_ptr<const Weights> weights;
  };
  auto job = std::make_unique<Job>();
  job->wrong = std::move(wrong);
  job->weights = std::move(copies);
  // The job is a parameter, since a future would keep what its function has captured.
  const auto work = [this](std::unique_ptr<Job> own) {
    repair(own->wrong, *own->weights, [&] { return !is_stopping_ && !qnn::BackgroundWork::is_to_stop(); });
    own->wrong = {};
    own->weights.reset();
    os::return_free_memory();
    tally_.end_repair();
  };
  tally_.begin_repair();
  try {
    tenure.repair = repairs_.emplace_back(std::async(std::launch::async, work, std::move(job)));
  } catch (...) {
    tally_.end_repair();
    throw;
  }
  tenure.is_under_repair = true;
}

void Repairer::repair(const Case& wrong, const Weights& weights, const std::function<bool()>& is_wanted) {
  // A cure that only just passes would fail on the next input.
  constexpr double kMargin = 3;
  const std::lock_guard turn(turn_);
  const Stopwatch stopwatch;
  const Recipe recipe = recipes_.current();
  const auto trial = [&](const Recipe& candidate) -> TrialOutcome {
    const Workshop::Trial built = workshop_.for_trial(wrong.signature, candidate, weights);
    if (!built.executor || !is_wanted()) return {};
    Sample sample = checker_.trial_sample(wrong.inputs);
    try {
      // An alarm would have the CPU answer every such run, where it may.
      const bool has_alarm =
          run_fitted(Log::silent(), *built.executor, sample, wrong.fitting.get()).alarm && settings_.may_use_cpu;
      return {!has_alarm && !wrong.expectation.fault_in(sample, kMargin), built.plan};
    } catch (const Error&) {
      return {false, built.plan};
    }
  };
  const auto has_time = [&] { return is_wanted() && stopwatch.seconds() < settings_.repair_seconds; };
  const Log log = workshop_.lasting_log();
  RepairRecord record{.nodes = {wrong.alarm.node}, .cause = format_as(wrong.alarm.kind)};
  std::shared_ptr<Executor> cured;
  std::string ending;
  try {
    record = find_cure(recipe, wrong.alarm, {trial, has_time, settings_.may_use_cpu});
    if (record.cure != RepairRecord::Cure::none && is_wanted())
      cured = maker_.for_npu(log, wrong.signature, with_cure(recipe, record), weights);
  } catch (const std::exception& error) {
    ending = fmt::format(" The repair failed: {}", error.what());
  }
  if (!cured && !is_wanted()) {
    return log.write(Severity::warning,
                     printable(fmt::format("The NPU's answer was withheld, since {}. Cure: the CPU answered, and the "
                                           "session ended before another was found.",
                                           wrong.alarm.text)));
  }
  // An overflow may be one odd request's, and the watch goes on finding those.
  const bool gives_up = settings_.may_use_cpu && wrong.alarm.kind == Alarm::Kind::failed_check;
  if (!cured) record = {record.nodes, record.cause, gives_up ? RepairRecord::Cure::cpu : RepairRecord::Cure::none};
  if (!cured && !has_time()) ending = " The time of the option repair_seconds was up.";
  const bool has_other_nodes = !record.nodes.empty() && record.nodes != std::vector{wrong.alarm.node};
  record.message = printable(fmt::format(
      "The NPU's answer was withheld, since {}.{} Cure: {}{}.{}", wrong.alarm.text,
      has_other_nodes ? fmt::format(" The fault lies in {}.", quoted_list(record.nodes, 3)) : "", describe_cure(record),
      record.cure == RepairRecord::Cure::none && settings_.may_use_cpu ? ", so the CPU answers such runs" : "",
      ending));
  // Without the CPU, the run's error says this.
  if (cured || settings_.may_use_cpu) log.write_finding(record.message);
  if (cured) workshop_.remember(log, record);
  conclude(wrong, record, cured);
}

void Repairer::conclude(const Case& wrong, const RepairRecord& repair, const std::shared_ptr<Executor>& cured) const {
  Tenure& tenure = *wrong.tenure;
  if (cured) {
    recipes_.add(repair);
    wrong.variant->replace(std::make_shared<Tenure>(cured, nullptr, tenure.earlier_repairs + 1), &tenure);
  } else if (repair.cure == RepairRecord::Cure::cpu) {
    wrong.variant->replace(std::make_shared<Tenure>(nullptr, "no_cure"), &tenure);
  } else {
    const std::lock_guard lock(tenure.mutex);
    tenure.is_under_repair = false;
  }
  try {
    tally_.add(repair);
  } catch (const Error& unwritten) {
    workshop_.lasting_log().write(Severity::warning, printable(unwritten.what()));
  }
}

}  // namespace hexglass
