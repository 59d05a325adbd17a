#include "graph/partition.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace hexglass {
namespace {

// Runs the graph on paper. A task is a claim, or a node that no claim holds; claims are numbered first.
class Schedule {
 public:
  Schedule(const Graph& graph, const std::vector<Claim>& claims)
      : claims_(claims), waiting_(claims.size() + graph.nodes.size()), followers_(waiting_.size()) {
    std::vector<size_t> task_of(graph.nodes.size());
    std::iota(task_of.begin(), task_of.end(), claims.size());
    for (size_t claim = 0; claim < claims.size(); ++claim) {
      for (const NodeId node : claims[claim].unit->nodes) task_of[node] = claim;
    }
    for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
      for (const NodeId before : graph.predecessors(node)) {
        if (task_of[before] == task_of[node]) continue;
        followers_[task_of[before]].push_back(task_of[node]);
        ++waiting_[task_of[node]];
      }
    }
    for (size_t task = 0; task < waiting_.size(); ++task) {
      if (waiting_[task] == 0) make_ready(task);
    }
  }

  // Does all that the CPU can do, then all that one group can do without the CPU. Empty when no claim is left.
  ClaimSet next_partition() {
    run_all(ready_on_cpu_);
    const auto group = std::ranges::find_if(ready_by_group_, [](const auto& entry) { return !entry.second.empty(); });
    return group == ready_by_group_.end() ? ClaimSet{} : run_all(group->second);
  }

 private:
  void make_ready(size_t task) {
    (task < claims_.size() ? ready_by_group_[claims_[task].group] : ready_on_cpu_).push_back(task);
  }

  ClaimSet run_all(std::vector<size_t>& ready) {
    ClaimSet done;
    while (!ready.empty()) {
      done.push_back(ready.back());
      ready.pop_back();
      for (const size_t follower : followers_[done.back()]) {
        if (--waiting_[follower] == 0) make_ready(follower);
      }
    }
    std::ranges::sort(done);
    return done;
  }

  const std::vector<Claim>& claims_;
  std::vector<int> waiting_;
  std::vector<std::vector<size_t>> followers_;
  std::vector<size_t> ready_on_cpu_;
  std::map<int, std::vector<size_t>> ready_by_group_;
};

}  // namespace

std::vector<ClaimSet> partition(const Graph& graph, const std::vector<Claim>& claims) {
  Schedule schedule(graph, claims);
  std::vector<ClaimSet> partitions;
  for (ClaimSet next = schedule.next_partition(); !next.empty(); next = schedule.next_partition()) {
    partitions.push_back(next);
  }
  return partitions;
}

std::vector<ClaimSet> connected_pieces(const Graph& graph, const std::vector<Claim>& claims, const ClaimSet& members) {
  std::vector<size_t> leader(members.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](size_t member) {
    while (leader[member] != member) member = leader[member] = leader[leader[member]];
    return member;
  };
  std::unordered_map<NodeId, size_t> member_of;
  for (size_t member = 0; member < members.size(); ++member) {
    for (const NodeId node : claims[members[member]].unit->nodes) {
      member_of[node] = member;
      for (const NodeId before : graph.predecessors(node)) {
        if (member_of.contains(before)) leader[find(member)] = find(member_of[before]);
      }
    }
  }
  std::vector<ClaimSet> pieces(members.size());
  for (size_t member = 0; member < members.size(); ++member) pieces[find(member)].push_back(members[member]);
  std::erase(pieces, ClaimSet{});
  return pieces;
}

}  // namespace hexglass
