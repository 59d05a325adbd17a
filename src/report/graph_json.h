// Graphs and their op trace, in the JSON that Qualcomm's tools read.
#pragma once

#include "planner/build.h"

namespace hexglass {

std::string graph_json(const Program& program);
std::string graph_json(const Graph& graph);
// The sizes of a partition's inputs and weights. It must have its program.
std::string tensor_log_json(const BuiltPartition& partition);
std::string op_trace_json(const std::string& model, const Plan& plan, const qnn::Backend& backend);

}  // namespace hexglass
