#include "session/child_executors.h"

#include <algorithm>

#include "base/os.h"
#include "base/text.h"
#include "graph/op_kinds.h"
#include "report/summary.h"
#include "session/child_link.h"
#include "session/child_model.h"

namespace hexglass {
namespace {

// "'x' float32[2,3], 'count' = [4]"
std::string describe_signature(const Signature& inputs) {
  constexpr size_t kMostShown = 4;
  if (inputs.empty()) return "the model's shapes";
  std::vector<std::string> parts;
  for (const RegionInput& input : inputs) {
    const std::optional<std::vector<double>> elements = input.elements();
    parts.push_back(elements && elements->size() <= kLongestShape
                        ? fmt::format("'{}' = [{}]", input.name, fmt::join(*elements, ","))
                        : fmt::format("'{}' {}", input.name, input.tensor));
  }
  if (parts.size() > kMostShown) {
    parts[kMostShown] = fmt::format("and {} more", parts.size() - kMostShown);
    parts.resize(kMostShown + 1);
  }
  return printable(fmt::to_string(fmt::join(parts, ", ")));
}

std::string describe_region(const Region& region) {
  std::vector<std::string> names;
  for (const Node& node : region.graph.nodes) names.push_back(node.name);
  return quoted_list(names, 2);
}

[[noreturn]] void fail_for(const Signature& signature, const std::exception_ptr& failure) {
  const auto told = [&](const std::exception& error) {
    return fmt::format("For {}: {}", describe_signature(signature), error.what());
  };
  try {
    std::rethrow_exception(failure);
  } catch (const qnn::BackendError& error) {
    throw qnn::BackendError(told(error), error.lines(), error.fields());
  } catch (const Error& error) {
    throw Error(told(error), error.fields());
  } catch (const std::exception& error) {
    throw Error(told(error));
  }
}

// The NPU has its own copies of the weights, but the nodes on the CPU go on reading theirs.
std::shared_ptr<Executor> keeping_weights(const std::shared_ptr<Executor>& executor, const Weights& weights,
                                          const Plan& plan, bool keeps_all) {
  std::set<std::string_view> read;
  for (const Verdict& verdict : plan.verdicts) {
    if (verdict.refusal) read.insert(verdict.inputs.begin(), verdict.inputs.end());
    // Its branches read weights that are not among its inputs.
    keeps_all = keeps_all || (verdict.refusal && verdict.op_type == "If");
  }
  // The executor comes second, so that it ends first.
  const auto kept = std::make_shared<std::pair<std::vector<std::shared_ptr<const void>>, std::shared_ptr<Executor>>>();
  for (const auto& [name, weight] : weights) {
    if (weight.owner && (keeps_all || read.contains(name))) kept->first.push_back(weight.owner);
  }
  kept->second = executor;
  return {kept, executor.get()};
}

}  // namespace

struct ChildExecutors::DumpTurns {
  std::mutex mutex;
  std::atomic<int64_t> step = -1;
};

// A dump numbers the runs of a Piece, so they take turns.
class ChildExecutors::InDumpTurns final : public Executor {
 public:
  InDumpTurns(std::shared_ptr<Executor> inner, std::shared_ptr<DumpTurns> turns)
      : inner_(std::move(inner)), turns_(std::move(turns)) {}

  Findings run(const Log& log, Call& call) override {
    const std::lock_guard turn(turns_->mutex);
    ++turns_->step;
    return inner_->run(log, call);
  }

 private:
  std::shared_ptr<Executor> inner_;
  std::shared_ptr<DumpTurns> turns_;
};

ChildExecutors::ChildExecutors(std::shared_ptr<SharedSession> session, std::string name,
                               std::shared_ptr<const Region> region, Ports ports,
                               std::shared_ptr<const ShapeSet> shape_set)
    : session_(std::move(session)),
      name_(std::move(name)),
      region_(std::move(region)),
      ports_(std::move(ports)),
      shape_set_(std::move(shape_set)),
      description_(describe_region(*region_)),
      dump_turns_(std::make_shared<DumpTurns>()) {}

std::shared_ptr<Executor> ChildExecutors::in_dump_turns(std::shared_ptr<Executor> executor) const {
  return session_->dumper ? std::make_shared<InDumpTurns>(std::move(executor), dump_turns_) : executor;
}

std::shared_ptr<ChildLink> ChildExecutors::link_for(const Log& log, const Recipe& recipe) const {
  auto link = std::make_shared<ChildLink>();
  link->session = session_;
  link->log = log;
  link->name = name_;
  link->recipe = recipe;
  link->dump_step = {dump_turns_, &dump_turns_->step};
  for (const ValueId id : region_->outputs) {
    if (region_->graph.values[id].is_mask) link->mask_outputs.insert(region_->graph.values[id].name);
  }
  return link;
}

std::shared_ptr<Executor> ChildExecutors::for_npu(const Log& log, const Signature& signature, const Recipe& recipe,
                                                  const Weights& weights) {
  const std::shared_ptr<ChildLink> link = link_for(log, recipe);
  link->name = fmt::format("{}_shape{}", name_, builds_++);
  std::shared_ptr<Executor> executor;
  std::string obstacle;
  const std::string_view precompiled = shape_set_ ? shape_set_->model_for(signature) : "";
  try {
    executor =
        session_->host.open_child(shape_set_ ? precompiled_child(precompiled, ports_)
                                             : child_model(*region_, ports_, signature, weights, /*is_fixed=*/true),
                                  link);
  } catch (const std::exception& error) {
    obstacle = error.what();
  }
  os::return_free_memory();
  const Plan plan = std::move(link->plan);
  const std::exception_ptr failure = link->take_failure();
  if (executor || failure) report(signature, plan, !executor);
  if (executor) {
    warn_of_fallback(log, signature, plan);
    return in_dump_turns(keeping_weights(executor, weights, plan, /*keeps_all=*/session_->dumper != nullptr));
  }
  if (failure) fail_for(signature, failure);
  if (shape_set_) {
    throw InvalidModel(
        fmt::format("The precompiled model for {} is damaged: {}", describe_signature(signature), printable(obstacle)));
  }
  const std::string message = fmt::format("Hexglass cannot compile {} for {}: {}", description_,
                                          describe_signature(signature), printable(obstacle));
  if (session_->options.fails_on_compile_error) fail(ErrorCause::refused, "{}", message);
  // If the shapes are simply wrong, the CPU's kernel will say so.
  if (is_new_warning("")) log.write(Severity::warning, message + "\nSuch shapes run on the CPU.");
  return nullptr;
}

std::shared_ptr<Executor> ChildExecutors::for_cpu(const Signature& signature, const Weights& weights, int threads) {
  ChildModel model = child_model(*region_, ports_, signature, weights, /*is_fixed=*/false);
  model.threads = threads;
  return in_dump_turns(session_->host.open_child(model, nullptr));
}

std::shared_ptr<Executor> ChildExecutors::plain_cpu(const Region& region, const Ports& ports,
                                                    const Signature& signature, const Weights& weights) {
  ChildModel model = child_model(region, ports, signature, weights, /*is_fixed=*/false);
  model.is_plain = true;
  model.multiplies_bytes = std::ranges::any_of(region.graph.nodes, [](const Node& node) {
    return is_any_of(node, {"DynamicQuantizeMatMul", "MatMulInteger", "MatMulIntegerToFloat", "QAttention", "QGemm",
                            "QLinearConv", "QLinearMatMul"});
  });
  return session_->host.open_child(model, nullptr);
}

Workshop::Trial ChildExecutors::for_trial(const Signature& signature, const Recipe& recipe,
                                          const Weights& weights) try {
  const std::shared_ptr<ChildLink> link = link_for(Log::silent(), recipe);
  link->is_trial = true;
  return {session_->host.open_child(child_model(*region_, ports_, signature, weights, /*is_fixed=*/true), link),
          std::move(link->plan)};
} catch (const std::exception&) {
  return {};
}

std::vector<RepairRecord> ChildExecutors::recall(const Weights& weights) {
  if (session_->options.planner.compiler.cache.folder.empty()) return {};
  return cures_.emplace(session_->options, *session_->backend, *region_, weights).repairs();
}

void ChildExecutors::remember(const Log& log, const RepairRecord& repair) {
  if (cures_) cures_->add(log, repair);
}

void ChildExecutors::report(const Signature& signature, const Plan& plan, bool has_failed) const {
  session_->reporter.update([&](Plan& whole) {
    for (Partition& partition : whole.partitions) {
      if (partition.name == name_ && !has_failed) partition.rebuilt = {plan};
    }
    for (RegionPlan& region : whole.regions) {
      if (region.name != name_) continue;
      std::erase_if(region.shapes, [&](const ShapePlan& shape) {
        return shape.has_failed || (!has_failed && std::is_eq(shape.inputs <=> signature));
      });
      region.shapes.push_back({signature, plan, has_failed});
      ++region.compiles;
    }
  });
}

bool ChildExecutors::is_new_warning(const std::string& subject) {
  const std::lock_guard lock(mutex_);
  return warnings_.insert(subject).second;
}

void ChildExecutors::warn_of_fallback(const Log& log, const Signature& signature, const Plan& plan) {
  for (const CompileFailure& failure : plan.failures) qnn::log_outcome(log, failure.lines, qnn::Outcome::recovered);
  const std::string warning = fallback_warning(plan);
  if (warning.empty()) return;
  // The same nodes need no second warning for other shapes.
  std::string refused = "\n";
  for (const Verdict& verdict : plan.verdicts) refused += verdict.refusal ? verdict.name + "\n" : "";
  if (is_new_warning(refused)) log.write_finding(fmt::format("For {}: {}", describe_signature(signature), warning));
}

void ChildExecutors::note_no_room(const Log& log, const Signature& signature, size_t most) {
  std::call_once(has_exceeded_limit_, [&] {
    session_->reporter.update([&](Plan& whole) {
      for (RegionPlan& region : whole.regions) region.exceeded_max_shapes |= region.name == name_;
    });
  });
  std::call_once(session_->has_warned_of_many_shapes, [&] {
    log.write(Severity::warning,
              fmt::format("The nodes {} now meet {}, and are already compiled for {} (option 'max_shapes'). New shapes "
                          "run on the CPU until they recur, and then replace one that is no longer used. Bring the "
                          "inputs to a few sizes, or raise max_shapes.",
                          description_, describe_signature(signature), counted(most, "other shape")));
  });
}

void ChildExecutors::note_dropped(const Signature& signature, bool is_for_room) {
  constexpr int64_t kMostListed = 16;
  session_->reporter.update([&](Plan& whole) {
    for (RegionPlan& region : whole.regions) {
      if (region.name != name_) continue;
      for (ShapePlan& shape : region.shapes) shape.is_dropped |= std::is_eq(shape.inputs <=> signature);
      if (std::ranges::count_if(region.shapes, &ShapePlan::is_dropped) > kMostListed)
        region.shapes.erase(std::ranges::find_if(region.shapes, &ShapePlan::is_dropped));
      region.exceeded_max_shapes |= is_for_room;
    }
  });
}

}  // namespace hexglass
