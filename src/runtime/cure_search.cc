#include "runtime/cure_search.h"

#include <algorithm>

#include "base/text.h"

namespace hexglass {
namespace {

using Cure = RepairRecord::Cure;
using Names = std::vector<std::string>;

// The nodes that are on the NPU, grouped as they were lowered and in the order in which they run.
std::vector<Names> units_in(const Plan& plan) {
  std::map<size_t, Names> by_last_node;
  std::map<int, size_t> last_of_fusion;
  for (size_t index = 0; index < plan.verdicts.size(); ++index) {
    if (const std::optional<FusedInto>& fusion = plan.verdicts[index].fusion) last_of_fusion[fusion->id] = index;
  }
  for (size_t index = 0; index < plan.verdicts.size(); ++index) {
    const Verdict& verdict = plan.verdicts[index];
    if (verdict.partition)
      by_last_node[verdict.fusion ? last_of_fusion[verdict.fusion->id] : index].push_back(verdict.name);
  }
  std::vector<Names> units;
  for (auto& entry : by_last_node) units.push_back(std::move(entry.second));
  return units;
}

class CureFinder {
 public:
  CureFinder(const Recipe& recipe, const CureSearch& search) : recipe_(recipe), search_(search) {}

  RepairRecord find(Alarm::Kind kind) {
    if (!search_.has_time()) return {};
    const TrialOutcome again = search_.trial(recipe_);
    if (again.is_right) return {.cure = Cure::rebuilt};
    std::optional<RepairRecord> found;
    if (kind == Alarm::Kind::overflow || kind == Alarm::Kind::failed_check)
      found = with_headroom(kind == Alarm::Kind::overflow);
    if (!found && kind == Alarm::Kind::failed_check) found = without_rewrites(again.plan);
    if (!found && search_.may_use_cpu) found = with_nodes_on_cpu(units_in(again.plan));
    return found.value_or(RepairRecord());
  }

 private:
  bool cures(const RepairRecord& repair) const {
    return search_.has_time() && search_.trial(with_cure(recipe_, repair)).is_right;
  }

  // Six bits leave room for inputs larger than this one, and cost most models no digits.
  std::optional<RepairRecord> with_headroom(bool is_likely) const {
    for (const int bits : is_likely ? std::vector{6, 3, 10} : std::vector{6}) {
      const RepairRecord repair{.cure = Cure::headroom, .headroom = bits};
      if (cures(repair)) return repair;
    }
    return std::nullopt;
  }

  std::optional<RepairRecord> without_rewrites(const Plan& plan) const {
    std::set<std::string> applied;
    for (const Partition& partition : plan.partitions)
      applied.insert(partition.rewrites.begin(), partition.rewrites.end());
    RepairRecord repair{.cure = Cure::without_rewrites, .disabled_rewrites = {applied.begin(), applied.end()}};
    if (applied.empty() || !cures(repair)) return std::nullopt;
    for (const std::string& name : applied) {
      RepairRecord fewer = repair;
      std::erase(fewer.disabled_rewrites, name);
      if (!fewer.disabled_rewrites.empty() && cures(fewer)) repair = fewer;
    }
    return repair;
  }

  // With the first units on the NPU and the rest on the CPU, the result turns wrong as the first culprit joins them.
  std::optional<RepairRecord> with_nodes_on_cpu(const std::vector<Names>& units) const {
    std::vector<size_t> culprits;
    const auto moving = [&](const std::vector<size_t>& chosen, size_t rest) {
      RepairRecord repair{.cure = Cure::cpu_nodes};
      for (size_t unit = 0; unit < units.size(); ++unit) {
        if (unit >= rest || std::ranges::count(chosen, unit) > 0)
          std::ranges::copy(units[unit], std::back_inserter(repair.cpu_nodes));
      }
      return repair;
    };
    // The units before `right` are known to do no harm on the NPU, but for the culprits.
    size_t right = 0;
    while (right < units.size() && search_.has_time()) {
      size_t wrong = units.size();
      // One culprit tends to follow another, since a value that outgrows FP16 stays large.
      for (size_t step = 1; !culprits.empty() && right + step < wrong; step *= 2) {
        (cures(moving(culprits, right + step)) ? right : wrong) = right + step;
      }
      while (wrong - right > 1) {
        const size_t middle = (right + wrong) / 2;
        (cures(moving(culprits, middle)) ? right : wrong) = middle;
      }
      culprits.push_back(right++);
      if (right < units.size() && cures(moving(culprits, units.size()))) right = units.size();
    }
    for (size_t index = culprits.size(); index-- > 0 && culprits.size() > 1;) {
      std::vector<size_t> fewer = culprits;
      fewer.erase(fewer.begin() + static_cast<int64_t>(index));
      if (cures(moving(fewer, right))) culprits = fewer;
    }
    RepairRecord repair = moving(culprits, right);
    for (const size_t unit : culprits) repair.nodes.push_back(units[unit].back());
    if (culprits.size() + units.size() - right == units.size()) repair = {.nodes = repair.nodes};
    return repair;
  }

  const Recipe& recipe_;
  const CureSearch& search_;
};

}  // namespace

RepairRecord find_cure(const Recipe& recipe, const Alarm& alarm, const CureSearch& search) {
  RepairRecord repair = CureFinder(recipe, search).find(alarm.kind);
  repair.cause = format_as(alarm.kind);
  if (repair.nodes.empty() && !alarm.node.empty()) repair.nodes = {alarm.node};
  return repair;
}

Recipe with_cure(Recipe recipe, const RepairRecord& repair) {
  recipe.headroom += repair.headroom;
  recipe.speed.disabled.insert(repair.disabled_rewrites.begin(), repair.disabled_rewrites.end());
  recipe.repaired_nodes.insert(recipe.repaired_nodes.end(), repair.cpu_nodes.begin(), repair.cpu_nodes.end());
  return recipe;
}

std::string describe_cure(const RepairRecord& repair) {
  constexpr size_t kMostShown = 6;
  switch (repair.cure) {
    case Cure::rebuilt: return "it was compiled again, and is right on the NPU";
    case Cure::headroom:
      return fmt::format("large values are held {} times smaller, and all nodes stay on the NPU", 1 << repair.headroom);
    case Cure::without_rewrites:
      return fmt::format("it is compiled without {}, and all nodes stay on the NPU",
                         quoted_list(repair.disabled_rewrites, kMostShown));
    case Cure::cpu_nodes:
      return fmt::format("{} now on the CPU, and the rest on the NPU",
                         quoted_list(repair.cpu_nodes, kMostShown) + (repair.cpu_nodes.size() == 1 ? " is" : " are"));
    case Cure::cpu: return "none was found on the NPU, so its whole partition now runs on the CPU";
    case Cure::none: break;
  }
  return "none was found on the NPU";
}

}  // namespace hexglass
