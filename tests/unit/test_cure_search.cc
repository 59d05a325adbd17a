#include <doctest/doctest.h>

#include <algorithm>

#include "base/text.h"
#include "runtime/cure_search.h"

namespace hexglass {
namespace {

// The nodes "0" to "63" in one partition, which has had the rewrites "a", "b" and "c".
struct Patient {
  using Cure = RepairRecord::Cure;
  using Names = std::vector<std::string>;

  Patient() {
    for (int node = 0; node < 64; ++node) plan.verdicts.push_back({.name = std::to_string(node), .partition = 0});
    plan.partitions.push_back({.rewrites = {"a", "b", "c"}});
  }

  RepairRecord cure(Alarm::Kind kind, const std::function<bool(const Recipe&)>& is_right) {
    trials = 0;
    const auto trial = [&](const Recipe& candidate) {
      ++trials;
      return TrialOutcome{is_right(candidate), plan};
    };
    return find_cure(recipe, {kind, "", "alarmed"}, {trial, [&] { return trials < most_trials; }, may_use_cpu});
  }

  RepairRecord cure_for_faulty(const Names& nodes) {
    return cure(Alarm::Kind::failed_check, [&](const Recipe& candidate) {
      return std::ranges::all_of(
          nodes, [&](const std::string& node) { return std::ranges::count(candidate.repaired_nodes, node) > 0; });
    });
  }

  Plan plan;
  Recipe recipe;
  int trials = 0, most_trials = 1000;
  bool may_use_cpu = true;
};

}  // namespace

TEST_CASE_FIXTURE(Patient, "a fault that a second compile does not have needs no other cure") {
  const RepairRecord repair = cure(Alarm::Kind::failed_check, [](const Recipe& /*candidate*/) { return true; });
  CHECK((repair.cure == Cure::rebuilt && trials == 1));
}

TEST_CASE_FIXTURE(Patient, "an overflow gets more range, on top of what it has, before any node moves") {
  recipe.headroom = 2;
  const RepairRecord repair = cure(Alarm::Kind::overflow, [](const Recipe& candidate) {
    return candidate.headroom > 10 || !candidate.repaired_nodes.empty();
  });
  CHECK((repair.cure == Cure::headroom && repair.cpu_nodes.empty()));
  CHECK(with_cure(recipe, repair).headroom == 12);
  CHECK(repair.cause == "overflow");
  CHECK(repair.nodes == Names{"alarmed"});
}

TEST_CASE_FIXTURE(Patient, "only the rewrite that does harm is left out") {
  const RepairRecord repair = cure(Alarm::Kind::failed_check, [](const Recipe& candidate) {
    return candidate.speed.disabled.contains("b") || !candidate.repaired_nodes.empty();
  });
  CHECK((repair.cure == Cure::without_rewrites));
  CHECK(repair.disabled_rewrites == Names{"b"});
}

TEST_CASE_FIXTURE(Patient, "just the faulty nodes move, after a few trials for each") {
  for (const Names& faulty : {Names{"0"}, Names{"41"}, Names{"63"}, Names{"7", "8", "9"}, Names{"0", "30", "63"}}) {
    const RepairRecord repair = cure_for_faulty(faulty);
    CHECK((repair.cure == Cure::cpu_nodes));
    CHECK(repair.cpu_nodes == faulty);
    CHECK(repair.nodes == faulty);
    CHECK(trials <= 12 * std::ssize(faulty));
  }
}

TEST_CASE_FIXTURE(Patient, "nodes that were lowered as one move as one") {
  for (const int node : {20, 22}) plan.verdicts[node].fusion = FusedInto{"Gelu", 1};
  CHECK(cure_for_faulty({"20"}).cpu_nodes == Names{"20", "22"});
}

TEST_CASE_FIXTURE(Patient, "no node moves without CPU fallback") {
  may_use_cpu = false;
  const RepairRecord repair = cure_for_faulty({"41"});
  CHECK((repair.cure == Cure::none && repair.cpu_nodes.empty()));
}

TEST_CASE_FIXTURE(Patient, "a search in which nothing helps comes to an end") {
  const RepairRecord repair = cure(Alarm::Kind::failed_check, [](const Recipe& /*candidate*/) { return false; });
  CHECK((repair.cure == Cure::none && repair.cpu_nodes.empty()));
  CHECK(trials < 4 * 64);
}

TEST_CASE_FIXTURE(Patient, "whenever the time runs out, the result is a true cure or none") {
  int partial_cures = 0;
  for (most_trials = 0; most_trials < 30; ++most_trials) {
    CAPTURE(most_trials);
    const RepairRecord repair = cure_for_faulty({"30", "50"});
    CHECK(trials <= most_trials);
    if (repair.cure == Cure::none) continue;
    CHECK(std::ranges::count(repair.cpu_nodes, "30") + std::ranges::count(repair.cpu_nodes, "50") == 2);
    partial_cures += repair.cpu_nodes.size() > 2 ? 1 : 0;
  }
  CHECK(partial_cures > 0);
}

}  // namespace hexglass
