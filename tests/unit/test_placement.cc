#include <doctest/doctest.h>

#include "planner/placement.h"

namespace hexglass {
namespace {

// Takes every op but those that give this shape.
struct PickyValidator final : qnn::Validator {
  const qnn::Chip& chip() const override { return own_chip; }
  std::optional<std::vector<std::string>> objection(const Program& program, const Op& op) const override {
    if (program.tensors[op.outputs[0]].shape != refused_shape) return std::nullopt;
    return std::vector<std::string>{"not that shape"};
  }

  qnn::Chip own_chip = qnn::default_chip();
  Shape refused_shape = {99};
};

// A chain of nodes that are named after their types, on floats of one shape.
struct Chain {
  void add(const std::vector<std::string>& op_types, const Shape& shape = {2, 2}) {
    graph.values.push_back({"x", ElementType::float32, shape});
    for (const std::string& op_type : op_types) {
      const auto last = static_cast<ValueId>(graph.values.size() - 1);
      graph.values.push_back({op_type + "_out", ElementType::float32, shape});
      graph.add({.name = op_type, .op_type = op_type, .opset = 13, .inputs = {last}, .outputs = {last + 1}});
    }
    graph.values.back().is_graph_output = true;
  }

  // For each node "npu 0", "region 0" or its reason.
  std::vector<std::string> places() const {
    Placement placement(graph, settings, recipe, validator);
    std::vector<std::string> result;
    for (const Verdict& verdict : placement.verdicts(placement.partitions())) {
      result.push_back(verdict.partition ? fmt::format("npu {}", *verdict.partition)
                       : verdict.region  ? fmt::format("region {}", *verdict.region)
                                         : verdict.refusal.value().reason);
    }
    return result;
  }

  Graph graph;
  PlannerSettings settings;
  Recipe recipe;
  PickyValidator validator;
};

using Places = std::vector<std::string>;

}  // namespace

TEST_CASE_FIXTURE(Chain, "a node without a lowering cuts the partition") {
  add({"Relu", "Neg", "Unheard", "Abs"});
  CHECK(places() == Places{"npu 0", "npu 0", "Hexglass has no lowering for Unheard", "npu 1"});
}

TEST_CASE_FIXTURE(Chain, "another recipe gives another plan") {
  add({"Relu", "Neg", "Abs"});
  CHECK(places() == Places(3, "npu 0"));
  recipe.cpu_nodes = {"Neg"};
  CHECK(places() == Places{"npu 0", "the option cpu_nodes names it", "npu 1"});
}

TEST_CASE_FIXTURE(Chain, "a node that only moves data follows its neighbours to the CPU, unless that is forbidden") {
  add({"Unheard", "Transpose"});
  CHECK(places()[1] == "it only moves data to or from a node that is on the CPU");
  settings.allows_cpu_fallback = false;
  CHECK(places()[1] == "npu 0");
}

TEST_CASE_FIXTURE(Chain, "an op that the backend refuses keeps its node on the CPU") {
  add({"Relu"}, {99});
  CHECK(places() == Places{"HTP refuses Relu on float32[99]"});
}

TEST_CASE_FIXTURE(Chain, "open shapes go into a region, if there may be any") {
  add({"Relu", "Neg"}, {-1, 2});
  CHECK(places()[0] == "its input is float32[?,2], and HTP needs fixed shapes");
  settings.makes_regions = true;
  CHECK(places() == Places(2, "region 0"));
}

}  // namespace hexglass
