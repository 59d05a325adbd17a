#include "planner/diagnosis.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace hexglass {
namespace {

const char* way_to_shrink(const std::string& line) {
  const auto names = [&](const char* kernel) { return line.find(kernel) != std::string::npos; };
  if (names("InputSlice") || names("OutputSlice")) return "Reshape the tensor so that its last axis is shorter.";
  return names("ConvLayer") ? "Use fewer input channels or a smaller kernel." : "Use smaller tensors.";
}

Refusal out_of_vtcm(const std::string& line, double bytes, const qnn::Chip& chip, int vtcm_mb) {
  const double mib = bytes / (1 << 20);
  const bool is_limited = vtcm_mb < chip.vtcm_mb;
  const std::string limit = is_limited ? "vtcm_mb allows" : chip.label() + " has";
  return {Cause::compile_failed,
          fmt::format("it needs {:.1f} MiB of on-chip memory (VTCM) at once, and {} {} MiB", mib, limit, vtcm_mb),
          is_limited && mib <= chip.vtcm_mb ? fmt::format("Raise vtcm_mb ({} has {}).", chip.label(), chip.vtcm_mb)
                                            : way_to_shrink(line)};
}

Refusal cause_of(const std::vector<std::string>& lines, const qnn::Chip& chip, int vtcm_mb) {
  constexpr std::string_view kRequires = "fit in TCM. Requires ";
  for (const std::string& line : lines) {
    if (const size_t at = line.find(kRequires); at != std::string::npos) {
      return out_of_vtcm(line, std::strtod(line.c_str() + at + kRequires.size(), nullptr), chip, vtcm_mb);
    }
  }
  return {Cause::compile_failed,
          fmt::format("the compiler for {} rejects it with these types and shapes, although the validator accepts it",
                      chip.label()),
          "Try another type or shape for it, or a newer soc_model."};
}

}  // namespace

Refusal diagnose(const qnn::CallFailed& failure, const qnn::Chip& chip, int vtcm_mb) {
  const std::vector<std::string> lines = qnn::telling_lines(failure.lines());
  Refusal refusal = cause_of(lines, chip, vtcm_mb);
  refusal.backend_lines = lines;
  refusal.backend_lines.push_back(failure.result());
  return refusal;
}

std::string describe_nodes(const Graph& graph, const std::vector<NodeId>& nodes) {
  if (nodes.size() > 1) {
    std::vector<std::string> names;
    for (const NodeId node : nodes) names.push_back(graph.nodes[node].name);
    return "nodes " + quoted_list(names, 5);
  }
  const Node& node = graph.nodes[nodes.at(0)];
  std::vector<std::string> inputs;
  for (const ValueId id : node.inputs) {
    if (id != kAbsent && !graph.values[id].constant) inputs.push_back(", input " + graph.values[id].describe());
  }
  return printable(fmt::format("node '{}' ({}{})", node.name, node.op_type, fmt::join(inputs, "")));
}

}  // namespace hexglass
