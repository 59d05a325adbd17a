#include "compiler/report.h"

#include <nlohmann/json.hpp>

namespace hexglass {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportVersion = 1;

const char* cause_name(Cause cause) {
  switch (cause) {
    case Cause::no_lowering: return "no_lowering";
    case Cause::unsupported: return "unsupported";
    case Cause::dynamic_shape: return "dynamic_shape";
    case Cause::backend_refused: return "backend_refused";
    case Cause::compile_failed: return "compile_failed";
    case Cause::requested: return "requested";
    case Cause::island: return "island";
    case Cause::unused: return "unused";
  }
  return "";
}

Json node_json(const Verdict& verdict) {
  const Refusal refusal = verdict.refusal.value_or(Refusal{});
  return {{"name", verdict.name},
          {"op_type", verdict.op_type},
          {"domain", verdict.domain},
          {"graph", verdict.graph},
          {"inputs", verdict.inputs},
          {"outputs", verdict.outputs},
          {"placement", verdict.partition ? "npu" : "cpu"},
          {"partition", verdict.partition ? Json(*verdict.partition) : Json()},
          {"fusion", verdict.fusion ? Json{{"op_type", verdict.fusion->op_type}, {"id", verdict.fusion->id}} : Json()},
          {"cause", verdict.refusal ? Json(cause_name(refusal.cause)) : Json()},
          {"reason", refusal.reason},
          {"remedy", refusal.remedy},
          {"backend_lines", refusal.backend_lines}};
}

Json endpoints_json(const std::vector<qnn::Endpoint>& endpoints) {
  Json list = Json::array();
  for (const qnn::Endpoint& endpoint : endpoints) {
    const TensorType& tensor = endpoint.tensor;
    list.push_back({{"name", endpoint.name},
                    {"type", format_as(tensor.type)},
                    {"shape", tensor.shape},
                    {"bytes", tensor.bytes()}});
  }
  return list;
}

Json estimate_json(const std::optional<qnn::Estimate>& estimate) {
  if (!estimate) return {};
  return {{"cycles", estimate->cycles},
          {"cycles_low", estimate->cycles_low},
          {"cycles_high", estimate->cycles_high},
          {"microseconds", estimate->microseconds},
          {"unpriced_ops", estimate->unpriced_ops}};
}

Json partition_json(size_t index, const Partition& partition) {
  Json ops = Json::array();
  for (const OpRecord& op : partition.ops) {
    ops.push_back(
        {{"type", op.type}, {"origin", op.origin}, {"inputs", op.inputs}, {"outputs", op.outputs}, {"text", op.text}});
  }
  return {{"index", index},
          {"nodes", partition.node_names},
          {"inputs", endpoints_json(partition.inputs())},
          {"outputs", endpoints_json(partition.outputs())},
          {"ops", ops},
          {"compile_seconds", partition.compile_seconds},
          {"estimate", partition.graph ? estimate_json(partition.graph->estimate()) : Json()}};
}

}  // namespace

std::string report_json(const Plan& plan, const qnn::Backend& backend, int vtcm_mb) {
  const qnn::api::Version api = backend.library().provider().core_version;
  const qnn::Chip& chip = backend.chip();
  Json nodes = Json::array(), partitions = Json::array();
  for (const Verdict& verdict : plan.verdicts) nodes.push_back(node_json(verdict));
  for (const Partition& partition : plan.partitions) partitions.push_back(partition_json(partitions.size(), partition));
  const Json report = {
      {"format", "hexglass-report"},
      {"version", kReportVersion},
      {"hexglass_version", HEXGLASS_VERSION},
      {"backend",
       {{"path", backend.library().path().string()},
        {"build_id", backend.build_id()},
        {"api_version", fmt::format("{}.{}.{}", api.major, api.minor, api.patch)},
        {"simulator", qnn::kIsSimulator}}},
      {"target",
       {{"soc_model", chip.soc_model}, {"name", chip.label()}, {"htp_arch", chip.arch}, {"vtcm_mb", vtcm_mb}}},
      {"nodes", nodes},
      {"partitions", partitions},
      {"timings",
       {{"lower_seconds", plan.timings.lower_seconds},
        {"rewrite_seconds", plan.timings.rewrite_seconds},
        {"compile_seconds", plan.timings.compile_seconds}}}};
  // Names in a model need not be valid UTF-8.
  return report.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace hexglass
