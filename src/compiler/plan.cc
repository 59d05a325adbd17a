#include "compiler/plan.h"

#include <algorithm>
#include <bit>
#include <iterator>

namespace hexglass {

Verdict verdict_for(const Graph& graph, const Node& node) {
  const auto names = [&](const std::vector<ValueId>& values) {
    std::vector<std::string> result;
    for (const ValueId id : values) result.push_back(id == kAbsent ? "" : graph.values[id].name);
    return result;
  };
  return {node.name, node.op_type, node.domain, graph.parent, names(node.inputs), names(node.outputs)};
}

std::vector<qnn::Endpoint> Partition::inputs() const { return graph ? graph->inputs() : std::vector<qnn::Endpoint>(); }

std::vector<qnn::Endpoint> Partition::outputs() const {
  std::vector<qnn::Endpoint> all = graph ? graph->outputs() : std::vector<qnn::Endpoint>();
  all.insert(all.end(), empty_outputs.begin(), empty_outputs.end());
  return all;
}

void Plan::append(Plan other) {
  int next_fusion = 0;
  for (const Verdict& verdict : verdicts) {
    if (verdict.fusion) next_fusion = std::max(next_fusion, verdict.fusion->id + 1);
  }
  for (Verdict& verdict : other.verdicts) {
    if (verdict.partition) *verdict.partition += partitions.size();
    if (verdict.region) *verdict.region += regions.size();
    if (verdict.fusion) verdict.fusion->id += next_fusion;
    verdicts.push_back(std::move(verdict));
  }
  std::ranges::move(other.partitions, std::back_inserter(partitions));
  std::ranges::move(other.regions, std::back_inserter(regions));
  std::ranges::move(other.failures, std::back_inserter(failures));
  std::ranges::move(other.binaries, std::back_inserter(binaries));
  if (fingerprint.empty()) fingerprint = other.fingerprint;
  if (!scale_warning) scale_warning = other.scale_warning;
  timings.lower_seconds += other.timings.lower_seconds;
  timings.rewrite_seconds += other.timings.rewrite_seconds;
  timings.compile_seconds += other.timings.compile_seconds;
  timings.weights_seconds += other.timings.weights_seconds;
}

std::weak_ordering RegionInput::operator<=>(const RegionInput& other) const {
  if (tensor.shape != other.tensor.shape || !elements || !other.elements) return tensor.shape <=> other.tensor.shape;
  // By their bits, since a size divided by a size of 0 is NaN.
  return std::lexicographical_compare_three_way(
      elements->begin(), elements->end(), other.elements->begin(), other.elements->end(),
      [](double a, double b) { return std::bit_cast<uint64_t>(a) <=> std::bit_cast<uint64_t>(b); });
}

std::vector<std::string> RegionPlan::node_names() const {
  std::vector<std::string> names;
  for (const Node& node : region.graph.nodes) names.push_back(node.name);
  return names;
}

}  // namespace hexglass
