#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "graph/partition.h"

namespace hexglass {
namespace {

// Node i gives value i, and reads the values in inputs[i].
Graph graph_with(const std::vector<std::vector<ValueId>>& inputs) {
  Graph graph;
  graph.values.resize(inputs.size());
  for (ValueId id = 0; id < std::ssize(inputs); ++id) graph.add({.inputs = inputs[id], .outputs = {id}});
  return graph;
}

// The partitions, as lists of nodes.
std::vector<std::vector<NodeId>> partitions_of(const Graph& graph, const std::vector<NodeId>& accepted) {
  std::vector<Unit> units;
  std::vector<Claim> claims;
  for (const NodeId node : accepted) units.push_back(single_unit(graph, node));
  for (const Unit& unit : units) claims.push_back({&unit});
  std::vector<std::vector<NodeId>> result;
  for (const ClaimSet& set : partition(graph, claims)) {
    result.emplace_back();
    for (const size_t claim : set) result.back().push_back(accepted[claim]);
  }
  return result;
}

}  // namespace

TEST_CASE("a path through the CPU splits a partition, and a node beside it does not") {
  const Graph diamond = graph_with({{}, {0}, {0}, {1, 2}});
  CHECK(partitions_of(diamond, {0, 2, 3}) == std::vector<std::vector<NodeId>>{{0, 2}, {3}});
  CHECK(partitions_of(diamond, {1, 2, 3}) == std::vector<std::vector<NodeId>>{{1, 2, 3}});
}

TEST_CASE("partitions of random graphs have no cycle, and no fewer would do") {
  std::mt19937 random(7);  // NOLINT(cert-msc51-cpp): seeded on purpose
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<std::vector<ValueId>> inputs(2 + random() % 20);
    std::vector<NodeId> accepted;
    for (NodeId node = 0; node < std::ssize(inputs); ++node) {
      for (size_t edges = node == 0 ? 0 : random() % 3; edges > 0; --edges)
        inputs[node].push_back(static_cast<int>(random() % node));
      if (random() % 3 != 0) accepted.push_back(node);
    }
    const auto partitions = partitions_of(graph_with(inputs), accepted);
    std::vector<int> stage(inputs.size(), -1), visits(inputs.size());
    for (int index = 0; index < std::ssize(partitions); ++index) {
      for (const NodeId node : partitions[index]) stage[node] = 2 * index;
    }
    // Partitions have even stages, and CPU nodes odd ones after their inputs. No edge may lead to an earlier stage.
    // `visits` is the most times that a path to the node enters the NPU, and each needs a partition.
    for (NodeId node = 0; node < std::ssize(inputs); ++node) {
      const bool on_npu = std::ranges::binary_search(accepted, node);
      REQUIRE(on_npu == (stage[node] >= 0));
      visits[node] = on_npu ? 1 : 0;
      for (const NodeId before : inputs[node]) {
        if (!on_npu) stage[node] = std::max(stage[node], stage[before] | 1);
        CHECK(stage[before] <= stage[node]);
        visits[node] = std::max(visits[node], visits[before] + (on_npu && stage[before] % 2 != 0 ? 1 : 0));
      }
    }
    CHECK(std::ssize(partitions) == std::ranges::max(visits));
  }
}

}  // namespace hexglass
