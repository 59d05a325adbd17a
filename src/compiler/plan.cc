#include "compiler/plan.h"

#include <algorithm>
#include <iterator>

namespace hexglass {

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
    if (verdict.fusion) verdict.fusion->id += next_fusion;
    verdicts.push_back(std::move(verdict));
  }
  std::ranges::move(other.partitions, std::back_inserter(partitions));
  std::ranges::move(other.failures, std::back_inserter(failures));
  if (!scale_warning) scale_warning = other.scale_warning;
  timings.lower_seconds += other.timings.lower_seconds;
  timings.rewrite_seconds += other.timings.rewrite_seconds;
  timings.compile_seconds += other.timings.compile_seconds;
}

}  // namespace hexglass
