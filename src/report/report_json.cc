#include "report/report_json.h"

#include "report/status_json.h"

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
    case Cause::precision: return "precision";
    case Cause::repair: return "repair";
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
          {"placement", verdict.partition ? "npu"
                        : verdict.region  ? "deferred"
                                          : "cpu"},
          {"partition", verdict.partition ? Json(*verdict.partition) : Json()},
          {"region", verdict.region ? Json(*verdict.region) : Json()},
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
          {"unpriced_ops", estimate->unpriced_ops},
          {"ddr_read_bytes", estimate->ddr_read_bytes},
          {"ddr_written_bytes", estimate->ddr_written_bytes}};
}

Json build_json(const Plan& plan);

Json partition_json(size_t index, const Partition& partition) {
  Json ops = Json::array();
  for (const OpRecord& op : partition.ops) {
    ops.push_back(
        {{"type", op.type}, {"origin", op.origin}, {"inputs", op.inputs}, {"outputs", op.outputs}, {"text", op.text}});
  }
  std::vector<std::string> watched;
  const Watch watch = partition.watch.value_or(Watch());
  for (const Watch::Spot& spot : watch.sentinels) watched.push_back(spot.node);
  return {{"index", index},
          {"nodes", partition.node_names},
          {"inputs", endpoints_json(partition.endpoints.inputs)},
          {"outputs", endpoints_json(partition.outputs())},
          {"ops", ops},
          {"rewrites", partition.rewrites},
          {"guards", partition.guards},
          {"sentinels", watched},
          {"optimization_mode", partition.optimization_mode},
          {"compile_seconds", partition.compile_seconds},
          {"from_cache", partition.is_from_cache},
          {"estimate", estimate_json(partition.estimate)},
          {"estimate_with_stand_ins", estimate_json(partition.estimate_with_stand_ins)},
          {"rebuilt", partition.rebuilt.empty() ? Json() : build_json(partition.rebuilt[0])}};
}

Json nodes_json(const Plan& plan) {
  Json nodes = Json::array();
  for (const Verdict& verdict : plan.verdicts) nodes.push_back(node_json(verdict));
  return nodes;
}

Json partitions_json(const Plan& plan) {
  Json partitions = Json::array();
  for (const Partition& partition : plan.partitions) partitions.push_back(partition_json(partitions.size(), partition));
  return partitions;
}

Json timings_json(const Timings& timings) {
  return {{"lower_seconds", timings.lower_seconds},
          {"rewrite_seconds", timings.rewrite_seconds},
          {"compile_seconds", timings.compile_seconds},
          {"weights_seconds", timings.weights_seconds}};
}

Json build_json(const Plan& plan) {
  return {{"nodes", nodes_json(plan)}, {"partitions", partitions_json(plan)}, {"timings", timings_json(plan.timings)}};
}

Json region_json(size_t index, const RegionPlan& region) {
  Json shapes = Json::array();
  for (const ShapePlan& shape : region.shapes) {
    Json inputs = Json::array();
    for (const RegionInput& input : shape.inputs) {
      const std::optional<std::vector<double>> elements = input.elements();
      inputs.push_back({{"name", input.name},
                        {"type", format_as(input.tensor.type)},
                        {"shape", input.tensor.shape},
                        {"elements", elements ? Json(*elements) : Json()}});
    }
    shapes.emplace_back(Json{{"inputs", inputs}, {"failed", shape.has_failed}, {"dropped", shape.is_dropped}})
        .update(build_json(shape.plan));
  }
  return {{"index", index},
          {"nodes", region.node_names},
          {"shapes", shapes},
          {"compiles", region.compiles},
          {"exceeded_max_shapes", region.exceeded_max_shapes}};
}

Json stored_tensors_json(const std::vector<qnn::StoredTensor>& tensors) {
  Json list = Json::array();
  for (const qnn::StoredTensor& tensor : tensors) {
    const std::optional<qnn::api::ScaleOffset>& encoding = tensor.encoding;
    list.push_back({{"name", tensor.name},
                    {"type", tensor.type_name()},
                    {"shape", tensor.dimensions},
                    {"bytes", tensor.element_count() * tensor.element_size()},
                    {"scale", encoding ? Json(encoding->scale) : Json()},
                    {"zero_point", encoding ? Json(-encoding->offset) : Json()}});
  }
  return list;
}

Json binary_json(const BinaryRecord& record) {
  const qnn::Binary& binary = record.content;
  Json graphs = Json::array(), chips = Json::array();
  for (const qnn::StoredGraph& graph : binary.graphs) {
    graphs.push_back({{"name", graph.name},
                      {"inputs", stored_tensors_json(graph.inputs)},
                      {"outputs", stored_tensors_json(graph.outputs)},
                      {"vtcm_mb", graph.vtcm_mb},
                      {"spill_fill_bytes", graph.spill_fill_bytes}});
  }
  for (const qnn::Chip& chip : qnn::all_chips()) {
    if (!binary.obstacle_for(chip))
      chips.push_back({{"soc_model", chip.soc_model}, {"name", chip.label()}, {"htp_arch", chip.arch}});
  }
  return {{"file", record.file.empty() ? Json() : Json(record.file)},
          {"bytes", record.size},
          {"build_id", binary.build_id},
          {"soc_model", binary.soc_model},
          {"chip", binary.chip_label()},
          {"htp_arch", binary.arch},
          {"graphs", graphs},
          {"loads_on", chips}};
}

Json backend_json(const qnn::Backend& backend) {
  const qnn::api::Version api = backend.library().provider().core_version;
  return {{"path", text_of(backend.library().path())},
          {"build_id", backend.build_id()},
          {"api_version", fmt::format("{}.{}.{}", api.major, api.minor, api.patch)},
          {"simulator", qnn::is_simulator()}};
}

Json target_json(const Target& target) {
  const qnn::Chip& chip = target.chip;
  return {{"soc_model", chip.soc_model},
          {"name", chip.label()},
          {"htp_arch", chip.arch},
          {"vtcm_mb", target.vtcm_mb},
          {"has_floats", chip.has_float}};
}

Json error_json(const ReportedError& error) {
  // In the order of their enums.
  static constexpr std::array kStages = {"unknown", "options", "start", "plan", "load", "export", "run"};
  static constexpr std::array kCauses = {"other",         "option",  "library", "file",   "refused",
                                         "invalid_model", "backend", "shapes",  "numbers"};
  return {{"stage", kStages.at(static_cast<size_t>(error.fields.stage))},
          {"cause", kCauses.at(static_cast<size_t>(error.fields.cause))},
          {"nodes", error.fields.nodes},
          {"message", error.message}};
}

}  // namespace

std::string report_json(const Plan& plan, const qnn::Backend* backend, const std::optional<ReportedError>& error,
                        const Status& status) {
  Json regions = Json::array(), binaries = Json::array();
  for (const auto& region : plan.regions) regions.push_back(region_json(regions.size(), region));
  for (const BinaryRecord& record : plan.binaries) binaries.push_back(binary_json(record));
  const Json report = {{"format", "hexglass-report"},
                       {"version", kReportVersion},
                       {"hexglass_version", HEXGLASS_VERSION},
                       {"error", error ? error_json(*error) : Json()},
                       {"backend", backend != nullptr ? backend_json(*backend) : Json()},
                       {"target", backend != nullptr ? target_json(plan.target) : Json()},
                       {"fingerprint", plan.fingerprint},
                       {"status", status_json(status)},
                       {"nodes", nodes_json(plan)},
                       {"partitions", partitions_json(plan)},
                       {"regions", regions},
                       {"binaries", binaries},
                       {"timings", timings_json(plan.timings)}};
  // Names in a model need not be valid UTF-8.
  return report.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace hexglass
