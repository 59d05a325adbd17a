#include "report/graph_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

namespace hexglass {
namespace {

using Json = nlohmann::ordered_json;
using qnn::api::TensorKind;

// Names in a model need not be valid UTF-8.
std::string printed(const Json& json) { return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n"; }

uint32_t type_code(const TensorType& tensor) try {
  return static_cast<uint32_t>(qnn::data_type_of(tensor));
} catch (const Unsupported&) {
  return qnn::api::kUnset;
}

Json tensor_json(size_t id, const TensorType& tensor, TensorKind kind) {
  const std::optional<Encoding>& encoding = tensor.encoding;
  const bool has_one_scale = encoding && encoding->axis < 0;
  const Json quantization = {
      {"definition", encoding ? 1 : qnn::api::kUnset},
      {"encoding", !encoding       ? qnn::api::kUnset
                   : has_one_scale ? 0
                                   : 1},
      {"scale_offset",
       {{"scale", has_one_scale ? encoding->scale() : 0}, {"offset", has_one_scale ? -encoding->zero_point() : 0}}}};
  Json json = {{"id", id},
               {"type", kind},
               {"dataFormat", 0},
               {"data_type", type_code(tensor)},
               {"dims", tensor.shape},
               {"quant_params", quantization},
               {"axis_format", "NOT_YET_DEFINED"},
               {"src_axis_format", "NOT_YET_DEFINED"}};
  if (kind == TensorKind::constant) json["params_count"] = fmt::to_string(element_count(tensor.shape));
  return json;
}

Json op_json(std::string_view package, std::string_view type, const Json& inputs, const Json& outputs) {
  return {{"package", package},
          {"type", type},
          {"input_names", inputs},
          {"output_names", outputs},
          {"scalar_params", Json::object()},
          {"tensor_params", Json::object()},
          {"macs_per_inference", ""}};
}

std::string document(const Json& nodes, const Json& tensors) {
  std::set<std::string> types;
  for (const Json& node : nodes) types.insert(node["type"].get<std::string>());
  return printed({{"model.cpp", "N/A"},
                  {"model.bin", "N/A"},
                  {"converter_command", ""},
                  {"copyright_str", ""},
                  {"op_types", types},
                  {"Total parameters", ""},
                  {"Total MACs per inference", ""},
                  {"graph", {{"tensors", tensors}, {"nodes", nodes}}}});
}

struct ParamAdder {
  Json& op;
  const std::string& name;

  void operator()(const Constant& list) const {
    Json tensor = tensor_json(0, list.tensor(), TensorKind::constant);
    tensor["data"] = is_float(list.type()) ? Json(list.numbers()) : Json(list.integers());
    op["tensor_params"][name][name] = tensor;
  }
  void operator()(auto scalar) const {
    op["scalar_params"][name][fmt::to_string(static_cast<uint32_t>(qnn::scalar_of(scalar).data_type))] = scalar;
  }
};

Json sources_json(const std::vector<std::string>& nodes) {
  Json sources = Json::array();
  for (const std::string& node : nodes) sources.push_back({{"name", node}, {"type", "OP"}});
  return sources;
}

}  // namespace

std::string graph_json(const Program& program) {
  const qnn::Names names(program);
  // Sorted, since an object that keeps its order looks each key up one by one.
  nlohmann::json nodes = Json::object(), tensors = Json::object();
  const auto listed = [&](const std::vector<TensorId>& ids) {
    Json list = Json::array();
    for (const TensorId id : ids) {
      const auto is_among = [&](const std::vector<Port>& ports) {
        return std::ranges::count(ports, id, &Port::tensor) > 0;
      };
      const Tensor& tensor = program.tensors[id];
      const TensorKind kind = tensor.constant             ? TensorKind::constant
                              : is_among(program.inputs)  ? TensorKind::input
                              : is_among(program.outputs) ? TensorKind::output
                                                          : TensorKind::inner;
      tensors[names.tensor(id)] = tensor_json(id, tensor, kind);
      list.push_back(names.tensor(id));
    }
    return list;
  };
  for (size_t index = 0; index < program.ops.size(); ++index) {
    const Op& op = program.ops[index];
    Json json = op_json(qnn::api::OpConfig().package, op.type_name(), listed(op.inputs), listed(op.outputs));
    for (const auto& [name, param] : op.params) std::visit(ParamAdder{json, name}, param);
    nodes[names.op(index)] = json;
  }
  return document(nodes, tensors);
}

std::string graph_json(const Graph& graph) {
  nlohmann::json nodes = Json::object(), tensors = Json::object();
  for (size_t id = 0; id < graph.values.size(); ++id) {
    const GraphValue& value = graph.values[id];
    const TensorKind kind = value.is_graph_output       ? TensorKind::output
                            : value.producer != kAbsent ? TensorKind::inner
                            : value.constant            ? TensorKind::constant
                                                        : TensorKind::input;
    tensors[value.name] = tensor_json(id, {value.type, value.shape.value_or(Shape()), value.encoding}, kind);
  }
  for (const Node& node : graph.nodes) {
    const Verdict named = verdict_for(graph, node);
    nodes[node.name] = op_json(node.domain.empty() ? "onnx" : node.domain, node.op_type, named.inputs, named.outputs);
  }
  return document(nodes, tensors);
}

std::string tensor_log_json(const BuiltPartition& partition) {
  const Program& program = *partition.compiled.program;
  const qnn::Names names(program);
  const auto entry = [&](TensorId id) -> Json {
    const Tensor& tensor = program.tensors[id];
    return {{"name", names.tensor(id)},
            {"datatype", format_as(tensor.type)},
            {"num_elements", element_count(tensor.shape)},
            {"size_bytes", tensor.bytes()}};
  };
  std::map<TensorId, std::vector<std::string>> users;
  for (const OpRecord& op : partition.plan.ops) {
    for (const TensorId id : op.inputs) {
      if (program.tensors[id].constant)
        users[id].push_back(fmt::format("{} ({})", op.type, fmt::join(op.origin, ", ")));
    }
  }
  Json inputs = Json::array(), weights = Json::array();
  int64_t input_bytes = 0, weight_bytes = 0;
  for (const Port& port : program.inputs) {
    inputs.push_back(entry(port.tensor));
    input_bytes += program.tensors[port.tensor].bytes();
  }
  for (const auto& [id, ops] : users) {
    weights.emplace_back(entry(id))["used_by_operators"] = ops;
    weight_bytes += program.tensors[id].bytes();
  }
  const Json summary = {{"num_inputs", inputs.size()},
                        {"num_initializers", weights.size()},
                        {"total_input_size_bytes", input_bytes},
                        {"total_initializer_size_bytes", weight_bytes},
                        {"total_graph_size_bytes", input_bytes + weight_bytes},
                        {"total_graph_size_mb", static_cast<double>(input_bytes + weight_bytes) / (1 << 20)}};
  return printed(
      {{"graph_name", partition.plan.name}, {"inputs", inputs}, {"initializers", weights}, {"summary", summary}});
}

std::string op_trace_json(const std::string& model, const Plan& plan, const qnn::Backend& backend) {
  Json graphs = Json::array(), refused = Json::array();
  std::map<std::string, std::string> groups;
  std::map<std::string, std::set<int>> instances;
  for (int index = 0; const Verdict& verdict : plan.verdicts) {
    if (verdict.refusal) {
      refused.push_back({{"node_index", index},
                         {"node_name", verdict.name},
                         {"op_type", verdict.op_type},
                         {"reason", verdict.refusal->reason}});
    } else {
      groups[verdict.name] = verdict.fusion ? verdict.fusion->op_type + "Fusion" : "OrtNodeUnit";
      instances[groups[verdict.name]].insert(verdict.fusion ? verdict.fusion->id : index);
    }
    ++index;
  }
  size_t op_count = 0;
  for (const auto& partition : plan.partitions) {
    Json ops = Json::array();
    for (const OpRecord& op : partition.ops) {
      ops.push_back({{"dst_name", op.name},
                     {"dst_qnn_op_type", op.type},
                     {"node_group_type", op.origin.empty() ? "" : groups[op.origin.back()]},
                     {"sources", sources_json(op.origin)}});
    }
    op_count += ops.size();
    graphs.push_back({{"graph_name", partition.name}, {"op_mappings", ops}, {"tensor_mappings", Json::array()}});
  }
  Json counts = Json::object();
  for (const auto& [group, ids] : instances) counts[group] = ids.size();
  const Json target = {{"soc_model", backend.chip().soc_model},
                       {"htp_arch", fmt::to_string(backend.chip().arch)},
                       {"device_id", backend.options().device_id}};
  const Json summary = {{"total_onnx_nodes", plan.verdicts.size()},
                        {"supported_nodes", plan.verdicts.size() - refused.size()},
                        {"unsupported_nodes", refused.size()},
                        {"qnn_subgraphs", graphs.size()},
                        {"total_qnn_ops", op_count},
                        {"total_socs", 1},
                        {"fusion_count", counts}};
  return printed({{"schema_version", 2},
                  {"model_name", model},
                  {"backend_type", "htp"},
                  {"soc_traces", Json::array({{{"compilation_target", target}}})},
                  {"subgraph_traces", graphs},
                  {"unsupported_nodes", refused},
                  {"summary", summary}});
}

}  // namespace hexglass
