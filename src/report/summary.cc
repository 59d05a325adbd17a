#include "report/summary.h"

#include <algorithm>

#include "base/text.h"

namespace hexglass {
namespace {

constexpr size_t kMostFailures = 8;
constexpr size_t kMostGroups = 12;

struct Group {
  const Verdict* first;
  std::vector<std::string> names;
};

// The refused nodes by operator and reason, the largest group first.
std::vector<Group> group_refusals(const Plan& plan, std::initializer_list<Cause> left_out) {
  std::vector<Group> groups;
  std::map<std::string, size_t> index;
  for (const Verdict& verdict : plan.verdicts) {
    if (!verdict.refusal || std::ranges::count(left_out, verdict.refusal->cause) > 0) continue;
    // Nodes without fixed shapes differ only in the shape that they quote.
    const bool is_dynamic = verdict.refusal->cause == Cause::dynamic_shape;
    const auto [entry, is_new] =
        index.emplace(is_dynamic ? "" : verdict.op_type + verdict.refusal->reason, groups.size());
    if (is_new) groups.push_back({&verdict});
    groups[entry->second].names.push_back(verdict.name);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.names.size(); });
  return groups;
}

std::string describe_group(const Group& group) {
  const Refusal& refusal = group.first->refusal.value();
  std::string text = fmt::format("'{}' ({}): {}.", group.first->name, group.first->op_type, refusal.reason);
  if (group.names.size() > 1) {
    text += fmt::format(" Likewise {}.", quoted_list({group.names.begin() + 1, group.names.end()}, 3));
  }
  if (!refusal.remedy.empty()) text += " " + refusal.remedy;
  text = printable(text);
  if (!refusal.backend_lines.empty()) text += "\n  backend: " + refusal.backend_lines.front();
  return text;
}

std::string lines_up_to(std::vector<std::string> lines, size_t most, std::string_view noun) {
  if (lines.size() > most) {
    lines[most] = fmt::format("... and {}.", counted(lines.size() - most, fmt::format("more {}", noun)));
    lines.resize(most + 1);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string failure_messages(const Plan& plan, bool only_if_nodes_moved) {
  std::vector<std::string> messages;
  for (const CompileFailure& failure : plan.failures) {
    if (failure.moved_nodes || !only_if_nodes_moved) messages.push_back(failure.message);
  }
  return lines_up_to(messages, kMostFailures, "failure");
}

std::string compile_errors(const Plan& plan) { return failure_messages(plan, true); }

std::string refusal_errors(const Plan& plan) {
  std::vector<std::string> lines;
  for (const Group& group : group_refusals(plan, {Cause::compile_failed})) lines.push_back(describe_group(group));
  return lines_up_to(lines, kMostGroups, "reason");
}

}  // namespace

std::string fallback_warning(const Plan& plan) {
  // Islands and unused nodes are never the reason why a model needs the CPU.
  const std::vector<Group> groups =
      group_refusals(plan, {Cause::compile_failed, Cause::requested, Cause::repair, Cause::island, Cause::unused});
  std::string failures = failure_messages(plan, false);
  if (groups.empty() && compile_errors(plan).empty()) return failures;

  const auto on_cpu =
      std::ranges::count_if(plan.verdicts, [](const Verdict& verdict) { return verdict.refusal.has_value(); });
  std::string text = fmt::format("{} of {} {} on the CPU.", on_cpu, counted(plan.verdicts.size(), "node"),
                                 on_cpu == 1 ? "stays" : "stay");
  if (!failures.empty()) text += " " + failures + "\n";
  if (!groups.empty()) {
    text += fmt::format("{} reason ({}): {}\n", failures.empty() ? " Main" : "Main other",
                        counted(groups[0].names.size(), "node"), describe_group(groups[0]));
  }
  return text + "Set the option report_path to see every node's placement and reason.";
}

void forbid_fallback(const Plan& plan, bool for_any_reason) {
  std::string message = compile_errors(plan);
  if (const std::string refusals = for_any_reason ? refusal_errors(plan) : ""; !refusals.empty()) {
    message += fmt::format("{}These nodes cannot run on the NPU:\n{}", message.empty() ? "" : "\n", refusals);
  }
  if (message.empty()) return;
  qnn::BackendLines lines;
  for (const CompileFailure& failure : plan.failures)
    lines.insert(lines.end(), failure.lines.begin(), failure.lines.end());
  ErrorFields fields{.cause = ErrorCause::refused};
  for (const Verdict& verdict : plan.verdicts) {
    if (verdict.refusal && (for_any_reason || verdict.refusal->cause == Cause::compile_failed))
      fields.nodes.push_back(verdict.name);
  }
  throw qnn::BackendError(
      fmt::format("{}\nTo run such nodes on the CPU instead, allow CPU fallback: remove {}.", message,
                  for_any_reason ? "session.disable_cpu_ep_fallback" : "on_compile_error=fail"),
      lines, fields);
}

}  // namespace hexglass
