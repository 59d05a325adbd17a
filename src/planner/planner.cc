#include "planner/planner.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "base/stopwatch.h"
#include "graph/quantization.h"
#include "passes/effort.h"
#include "passes/stand_ins.h"
#include "passes/table.h"
#include "planner/blame.h"
#include "planner/diagnosis.h"
#include "planner/placement.h"
#include "planner/taps.h"
#include "program/link.h"

namespace hexglass {
namespace {

std::vector<std::string> names_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<std::string> names;
  for (const NodeId node : nodes) names.push_back(graph.nodes[node].name);
  return names;
}

std::vector<qnn::Endpoint> empty_outputs_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<qnn::Endpoint> outputs;
  for (const NodeId node : nodes) {
    for (const ValueId id : graph.nodes[node].outputs) {
      if (id == kAbsent || !graph.values[id].is_empty() || !graph.escapes(id, nodes)) continue;
      outputs.push_back({graph.values[id].name, {graph.values[id].type, graph.values[id].shape.value()}});
    }
  }
  return outputs;
}

std::vector<NodeId> anchors_of(const Candidates& members) {
  std::vector<NodeId> anchors;
  for (const Candidate* member : members) anchors.push_back(member->unit.anchor);
  return anchors;
}

Candidates part_of(const Candidates& members, size_t begin, size_t end) {
  const auto part = std::span(members).subspan(begin, end - begin);
  return {part.begin(), part.end()};
}

Program without_names(Program program) {
  for (auto* ports : {&program.inputs, &program.outputs}) {
    for (Port& port : *ports) port.name.clear();
  }
  return program;
}

// The graph of a compilation of this program, or of one that is the same but for its names.
std::shared_ptr<qnn::CompiledGraph> with_names_of(const Program& program, const Compilation& compilation) {
  if (compilation.graphs.empty()) return nullptr;
  const std::shared_ptr<qnn::CompiledGraph>& graph = compilation.graphs[0];
  const auto is_named = [](const std::vector<qnn::Endpoint>& endpoints, const std::vector<Port>& ports) {
    return std::ranges::equal(endpoints, ports, {}, &qnn::Endpoint::name, &Port::name);
  };
  if (is_named(graph->inputs(), program.inputs) && is_named(graph->outputs(), program.outputs)) return graph;
  return std::make_shared<qnn::CompiledGraph>(graph, qnn::endpoints_of(program));
}

// A program that is ready for the compiler.
struct Draft {
  Program program;
  std::vector<std::string> rewrites;
  int optimization_mode = 0;
  Digest digest;
};

class Planner {
 public:
  Planner(const Log& log, std::shared_ptr<const qnn::Backend> backend, const PlannerSettings& settings,
          const Recipe& recipe, const Graph& graph, CompilationMemo& memo)
      : log_(log),
        backend_(std::move(backend)),
        settings_(settings),
        recipe_(recipe),
        graph_(graph),
        memo_(memo),
        validator_(log, *backend_),
        placement_(graph, settings, recipe, validator_),
        plan_{.target = recipe.target} {}

  Build run() && {
    plan_.timings.lower_seconds = since_start_.seconds();
    std::vector<Candidates> partitions;
    // Each failure withdraws, dissolves or separates some candidates, so this ends.
    do {
      partitions = placement_.partitions();
      plan_.partitions.clear();
      compiled_.clear();
      try {
        add_partitions(partitions);
      } catch (const GuardRefused& refused) {
        give_up(partitions, refused);
      }
    } while (plan_.partitions.size() < partitions.size());
    is_tapping_ = true;
    for (size_t i = 0; i < partitions.size(); ++i) compiled_[i].tapped_copy = compile_tapped_copy(partitions[i]);
    // Several partitions are exported in one context, for which they are compiled again.
    const bool keeps_programs = settings_.keeps_programs || (settings_.compiler.exports && partitions.size() > 1);
    for (CompiledPartition& partition : compiled_) {
      partition.program = keeps_programs ? std::make_shared<Program>(self_contained(*partition.program)) : nullptr;
    }
    plan_.scale_warning = absurd_scale_warning(graph_);
    std::vector<Region> regions;
    for (const std::vector<NodeId>& nodes : placement_.regions()) {
      plan_.regions.push_back({.nodes = nodes, .node_names = names_of(graph_, nodes)});
      regions.push_back(open_region_of(graph_, placement_.sizes(), nodes));
    }
    plan_.verdicts = placement_.verdicts(partitions);
    return {std::move(plan_), std::move(compiled_), std::move(regions)};
  }

 private:
  void add_partitions(const std::vector<Candidates>& partitions) {
    std::vector<Draft> drafts;
    for (const Candidates& members : partitions)
      drafts.push_back(fastest_guarded([&] { return placement_.program_of(members); }));
    compile_new(drafts);
    for (size_t i = 0; i < partitions.size(); ++i) add_partition(partitions[i], std::move(drafts[i]));
  }

  // A rewrite for speed must never be why a node leaves the NPU.
  Draft fastest_guarded(const std::function<Program()>& make) {
    try {
      return rewritten(make(), /*for_speed=*/true);
    } catch (const GuardRefused&) {
      return rewritten(make(), /*for_speed=*/false);
    }
  }

  // The op would be wrong as it is. Its unit falls apart, or leaves the NPU.
  void give_up(const std::vector<Candidates>& partitions, const GuardRefused& refused) {
    for (const Candidates& members : partitions) {
      for (Candidate* member : members) {
        if (std::ranges::find_first_of(member->unit.nodes, refused.nodes()) == member->unit.nodes.end()) continue;
        if (member->unit.parts.empty()) return placement_.withdraw(*member, {Cause::backend_refused, refused.what()});
        return placement_.dissolve(*member);
      }
    }
    throw refused;
  }

  PassContext pass_context() const {
    const auto accepts = [this](const Program& whole, const Op& op) { return !validator_.objection(whole, op); };
    return {accepts, settings_.passes, recipe_.speed, recipe_.headroom,
            [this](NodeId node) { return graph_.nodes[node].op_type; }};
  }

  Draft with_stand_ins(Draft draft) const {
    PassContext context = pass_context();
    use_stand_ins(draft.program, context);
    return draft;
  }

  Draft rewritten(Program program, bool for_speed) {
    const Stopwatch stopwatch;
    Draft draft{std::move(program), {}, recipe_.optimization_mode};
    PassContext context = pass_context();
    context.settings.watches = context.settings.watches && !is_tapping_;
    draft.rewrites = run_passes(draft.program, context, for_speed);
    if (for_speed && !recipe_.speed.disabled.contains(kHigherEffort) && repays_higher_effort(draft.program)) {
      draft.rewrites.emplace_back(kHigherEffort);
      draft.optimization_mode = 3;
    }
    // A binary holds the names of its ports.
    const Digest content =
        settings_.compiler.exports ? digest_of(draft.program) : digest_of(without_names(draft.program));
    draft.digest = digest_of(fmt::format("{} {}", content, draft.optimization_mode));
    plan_.timings.rewrite_seconds += stopwatch.seconds();
    return draft;
  }

  Compilation compile(const Draft& draft, bool is_trial = false) const {
    CompilerSettings settings = settings_.compiler;
    settings.graph.vtcm_mb = recipe_.target.vtcm_mb;
    settings.graph.optimization_mode = draft.optimization_mode;
    return compile_alone(log_, backend_, settings, draft.program, is_trial);
  }

  // A rewrite for speed must never be why a node leaves the NPU, so a failure is tried again without them.
  const Compilation& compiled_or_plain(Draft& draft, const std::function<Program()>& make) {
    if (const std::optional<qnn::CallFailed>& failure = memo_.at(draft.digest).failure;
        failure && !draft.rewrites.empty()) {
      qnn::log_outcome(log_, failure->lines(), qnn::Outcome::recovered);
      draft = rewritten(make(), /*for_speed=*/false);
      compile_new({&draft, 1});
    }
    return memo_.at(draft.digest);
  }

  size_t thread_count() const {
    // Each compile needs memory of its own.
    constexpr size_t kMostThreads = 4;
    return settings_.threads > 0 ? settings_.threads
                                 : std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostThreads);
  }

  // Puts the programs that are not in the memo there.
  void compile_new(std::span<const Draft> drafts) {
    const Stopwatch stopwatch;
    std::map<Digest, const Draft*> missing;
    for (const Draft& draft : drafts) {
      if (!memo_.contains(draft.digest)) missing.emplace(draft.digest, &draft);
    }
    const std::vector<std::pair<Digest, const Draft*>> jobs(missing.begin(), missing.end());
    std::vector<Compilation> results(jobs.size());
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t job = next++; job < jobs.size(); job = next++) {
        results[job] = compile(*jobs[job].second);
      }
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min(thread_count(), jobs.size()))
      helpers.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& helper : helpers) helper.get();
    for (size_t job = 0; job < jobs.size(); ++job) {
      plan_.timings.weights_seconds += results[job].weights_seconds;
      memo_.emplace(jobs[job].first, std::move(results[job]));
    }
    plan_.timings.compile_seconds += stopwatch.seconds();
  }

  std::vector<TappedStage> compile_tapped_copy(const Candidates& members) {
    if (!settings_.values_to_tap) return {};
    const std::set<std::string> taps = taps_within(graph_, members, settings_);
    if (std::ranges::includes(escaping_values(graph_, nodes_of(members)), taps)) return {};
    std::vector<TappedStage> stages;
    for (const Candidates& stage : tapped_stages(graph_, members, taps)) compile_stage(stage, taps, stages);
    return stages;
  }

  void compile_stage(const Candidates& stage, const std::set<std::string>& taps, std::vector<TappedStage>& stages) {
    const auto make = [&] { return tapped_program(graph_, stage, taps, validator_); };
    Draft draft = fastest_guarded(make);
    compile_new({&draft, 1});
    const Compilation result = compiled_or_plain(draft, make);
    if (!result.failure) return stages.push_back({nodes_of(stage), with_names_of(draft.program, result)});
    if (stage.size() == 1) {
      throw result.failure->explained(
          fmt::format("HTP cannot compile {} with its values tapped for the dump. Leave it out with a filter.",
                      describe_nodes(graph_, anchors_of(stage))),
          {.nodes = names_of(graph_, anchors_of(stage))});
    }
    qnn::log_outcome(log_, result.failure->lines(), qnn::Outcome::recovered);
    compile_stage(part_of(stage, 0, stage.size() / 2), taps, stages);
    compile_stage(part_of(stage, stage.size() / 2, stage.size()), taps, stages);
  }

  void add_partition(const Candidates& members, Draft draft) {
    const Compilation& result = compiled_or_plain(draft, [&] { return placement_.program_of(members); });
    Program& program = draft.program;
    if (result.failure) return recover(members, *result.failure);

    Partition partition{.nodes = nodes_of(members),
                        .rewrites = draft.rewrites,
                        .guards = {program.guards.fired.begin(), program.guards.fired.end()},
                        .optimization_mode = draft.optimization_mode,
                        .endpoints = result.graphs.empty() ? qnn::Endpoints() : qnn::endpoints_of(program),
                        .estimate = result.estimate,
                        .compile_seconds = result.seconds,
                        .is_from_cache = result.is_from_cache};
    if (settings_.prices_stand_ins && result.estimate && result.estimate->unpriced_ops > 0)
      partition.estimate_with_stand_ins = compile(with_stand_ins(draft), /*is_trial=*/true).estimate;
    partition.empty_outputs = empty_outputs_of(graph_, partition.nodes);
    partition.node_names = names_of(graph_, partition.nodes);
    if (settings_.passes.watches) partition.watch = watch_for(graph_, partition.nodes, program);
    if (partition.watch && settings_.passes.uses_bfloat16) partition.watch = {.integers = partition.watch->integers};
    const qnn::Names names(program);
    for (const Op& op : program.ops) {
      partition.ops.push_back({names.op(partition.ops.size()), op.type_name(), describe(program, op),
                               names_of(graph_, op.origin.nodes), op.inputs, op.outputs});
    }
    compiled_.push_back({with_names_of(program, result), result.binary});
    compiled_.back().program = std::make_shared<Program>(std::move(program));
    plan_.partitions.push_back(std::move(partition));
  }

  void recover(const Candidates& members, const qnn::CallFailed& failure) {
    // The lines of a culprit compiled alone are the ones that may reach the user; all others are steps of the search.
    const auto log_step = [&](size_t units, const qnn::CallFailed& step) {
      if (units > 1) qnn::log_outcome(log_, step.lines(), qnn::Outcome::recovered);
    };
    const Trial trial = [&](size_t begin, size_t end) -> std::optional<qnn::CallFailed> {
      const Draft draft = rewritten(placement_.program_of(part_of(members, begin, end)), /*for_speed=*/false);
      const Compilation result = compile(draft, /*is_trial=*/true);
      plan_.timings.compile_seconds += result.seconds;
      if (result.failure) log_step(end - begin, *result.failure);
      return result.failure;
    };
    log_step(members.size(), failure);
    const Stopwatch stopwatch;
    const auto has_time = [&] { return blame_seconds_ + stopwatch.seconds() < settings_.blame_seconds; };
    for (const Culprit& culprit : narrow({0, members.size(), failure}, trial, has_time)) settle(members, culprit);
    blame_seconds_ += stopwatch.seconds();
  }

  void settle(const Candidates& members, const Culprit& culprit) {
    const Candidates guilty = part_of(members, culprit.begin, culprit.end);
    if (guilty.size() == 1 && !guilty[0]->unit.parts.empty()) {
      qnn::log_outcome(log_, culprit.failure.lines(), qnn::Outcome::recovered);
      return placement_.dissolve(*guilty[0]);
    }
    Refusal refusal = diagnose(culprit.failure, recipe_.target.chip, recipe_.target.vtcm_mb);
    const std::string nodes = describe_nodes(graph_, anchors_of(guilty));
    std::string message;
    if (culprit.cut) {
      placement_.separate(part_of(members, *culprit.cut, members.size()));
      message = fmt::format("HTP cannot compile {} as one graph, so they run as two on the NPU.", nodes);
    } else {
      if (guilty.size() > 1) refusal.reason = "there was no time to find which node is at fault, but " + refusal.reason;
      for (Candidate* candidate : guilty) placement_.withdraw(*candidate, refusal);
      message = fmt::format("HTP cannot compile {}: {}. {}", nodes, refusal.reason, refusal.remedy);
    }
    plan_.failures.push_back({message + culprit.failure.evidence(), culprit.failure.lines(), !culprit.cut});
  }

  const Stopwatch since_start_;
  const Log& log_;
  const std::shared_ptr<const qnn::Backend> backend_;
  const PlannerSettings& settings_;
  const Recipe& recipe_;
  const Graph& graph_;
  CompilationMemo& memo_;
  const qnn::BackendValidator validator_;
  Placement placement_;
  Plan plan_;
  std::vector<CompiledPartition> compiled_;
  double blame_seconds_ = 0;
  // The copies for a dump have no sentinels.
  bool is_tapping_ = false;
};

}  // namespace

Build build_graph(const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const PlannerSettings& settings,
                  const Recipe& recipe, const Graph& graph, CompilationMemo& memo) {
  return Planner(log, backend, settings, recipe, graph, memo).run();
}

}  // namespace hexglass
