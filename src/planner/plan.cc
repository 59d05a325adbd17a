#include "planner/plan.h"

#include <algorithm>
#include <iterator>

#include "base/weights.h"

namespace hexglass {

Verdict verdict_for(const Graph& graph, const Node& node) {
  const auto names = [&](const std::vector<ValueId>& values) {
    std::vector<std::string> result;
    for (const ValueId id : values) result.push_back(id == kAbsent ? "" : graph.values[id].name);
    return result;
  };
  return {node.name, node.op_type, node.domain, graph.parent, names(node.inputs), names(node.outputs)};
}

std::vector<qnn::Endpoint> Partition::outputs() const {
  std::vector<qnn::Endpoint> all = endpoints.outputs;
  std::erase_if(
      all, [](const qnn::Endpoint& output) { return output.name == kSentinelPort || output.name == kLastRowPort; });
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
  // A precompiled model may be for another chip than the session started with.
  if (binaries.empty()) target = other.target;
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

std::optional<std::vector<double>> RegionInput::elements() const {
  return bytes ? std::optional(view_of_onnx(tensor, bytes->data()).numbers()) : std::nullopt;
}

std::weak_ordering RegionInput::operator<=>(const RegionInput& other) const {
  return std::tie(tensor.shape, bytes) <=> std::tie(other.tensor.shape, other.bytes);
}

}  // namespace hexglass
