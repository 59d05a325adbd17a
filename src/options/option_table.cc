#include "options/option_table.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/os.h"
#include "base/parse.h"
#include "base/text.h"
#include "qnn/chip_names.h"

namespace hexglass {
namespace {

using Text = const std::string&;

std::filesystem::path file_path(Text value) {
  if (trimmed(value).empty()) fail("it must name a file or folder.");
  return os::expand_home(value);
}

Bytes read_named_file(Options& options, Text value) {
  return os::map_file(options.files_read.emplace_back(file_path(value)));
}

std::vector<std::string> items_of(Text value) {
  std::vector<std::string> items = split(value, ',');
  if (items.empty()) fail("it is empty.");
  return items;
}

qnn::Chip chip_called(Text word) {
  const std::optional<int> number = whole_number(word);
  if (const std::optional<qnn::Chip> chip = number ? qnn::find_chip(*number) : std::nullopt) return *chip;
  if (const std::optional<qnn::Chip> chip = qnn::chip_known_as(word)) return *chip;
  std::vector<std::string> names;
  for (const qnn::Chip& chip : qnn::all_chips()) std::ranges::copy(qnn::names_of(chip), std::back_inserter(names));
  fail(
      "it is no chip with an HTP that Hexglass knows.{} Give a name, such as SM8650, or its number, such as 57; "
      "`hexglass chips` lists them.",
      number ? "" : did_you_mean(word, names));
}

void set_soc_models(Options& options, Text value) {
  if (whole_number(value) == 0) return;
  for (Text word : items_of(value)) options.soc_models.push_back(chip_called(word));
}

void set_htp_archs(Options& options, Text value) {
  if (whole_number(value) == 0) return;
  for (Text word : items_of(lower_case(value))) {
    const int arch = whole_number(word.substr(word.starts_with('v') ? 1 : 0)).value_or(-1);
    if (!qnn::typical_chip(arch)) fail("it must be one of 0, 68, 69, 73, 75, 79, 81, 85.");
    options.htp_archs.push_back(arch);
  }
}

void set_vtcm(Options& options, Text value) {
  for (Text word : items_of(value)) options.vtcm_mbs.push_back(parse_number(word, 0, 1024));
}

void set_backend_type(Options& options, Text value) {
  options.backend_type = parse_choice(value, {"htp", "cpu", "gpu", "saver", "ir"});
  if (options.backend_type == "gpu") fail("Hexglass does not drive the GPU backend.");
}

void read_affinity(Options& options, Text value) try {
  const auto json = nlohmann::json::parse(read_named_file(options, value).text());
  if (!json.is_object() || json.size() != 1 || !json.contains("op_type") || !json["op_type"].is_object()) {
    fail("the file must hold one object, 'op_type', that gives a backend for each op type.");
  }
  for (const auto& [op_type, backend] : json["op_type"].items()) {
    const auto name = backend.get<std::string>();
    const std::string word = lower_case(trimmed(name));
    options.op_types_with_affinity.emplace_back(trimmed(op_type));
    if (word == "cpu") options.planner.cpu_op_types.emplace(trimmed(op_type));
    if (word != "cpu" && word != "htp")
      fail("it gives {} to '{}', and this session has only 'htp' and 'cpu'.", op_type, name);
  }
} catch (const nlohmann::json::exception& error) {
  fail("the file is not the JSON that is expected: {}.", error.what());
}

void set_op_packages(Options& options, Text value) {
  for (Text item : split(value, ',')) {
    std::vector<std::string> parts = split(item, ':');
    const bool has_drive = parts.size() > 3 && parts[1].size() == 1 && parts[2].find_first_of("/\\") == 0;
    if (has_drive) parts[1] += ':' + parts[2];
    if (has_drive) parts.erase(parts.begin() + 2);
    if (parts.size() != 3 && parts.size() != 4) fail("each package must be Op:Path:Entry or Op:Path:Entry:Target.");
    options.op_packages.push_back(
        {parts[0], text_of(os::expand_home(parts[1])), parts[2], parts.size() == 4 ? parts[3] : ""});
  }
}

template <typename Value>
Value chosen(Text value, const std::vector<std::pair<std::string, Value>>& choices) {
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  return choices[std::ranges::find(names, parse_choice(value, names)) - names.begin()].second;
}

void set_priority(Options& options, Text value) {
  options.planner.compiler.context.priority = chosen<uint32_t>(value, {{"low", qnn::kLowPriority},
                                                                       {"normal_low", 50},
                                                                       {"normal", qnn::kNormalPriority},
                                                                       {"normal_high", 150},
                                                                       {"high", 200},
                                                                       {"high_plus", 300},
                                                                       {"critical", 400},
                                                                       {"critical_plus", 500}});
}

void set_profiling_level(Options& options, Text value) {
  using enum qnn::ProfileLevel;
  options.profiling.level =
      chosen<qnn::ProfileLevel>(value, {{"off", off}, {"basic", basic}, {"detailed", detailed}, {"optrace", optrace}});
}

void set_verify(Options& options, Text value) {
  using enum VerifySettings::Mode;
  options.verify.mode = chosen<VerifySettings::Mode>(value, {{"auto", automatic}, {"always", always}, {"off", off}});
}

void accept_flag(Options& /*options*/, Text value) { parse_flag(value); }

void refuse_directx(Options& /*options*/, Text value) {
  if (parse_flag(value)) fail("it is for the GPU backend under DirectX, which Hexglass does not drive.");
}

void refuse_genie(Options& /*options*/, Text /*value*/) { fail("it is for Genie, which Hexglass does not drive."); }

}  // namespace

const std::vector<OptionGroup>& option_groups() {
  static const std::vector<OptionGroup> kGroups = {
      {"Library and chip",
       true,
       {
           {"backend_path", "a file", "`libQnnHtp.so`",
            "Qualcomm's backend library. A bare file name is searched for as described below. Naming its Saver or "
            "IR library means `qnn_saver_path` or `dump_qnn_ir_dlc`.",
            [](Options& options, Text value) { options.backend_path = file_path(value); }},
           {"backend_type", "`htp`, `saver`, `ir`, `cpu`", "`htp`",
            "Picks the library by a short name. Cannot be set with `backend_path`. `cpu` needs a library that "
            "only Qualcomm's SDK has, and is untested.",
            set_backend_type},
           {"skip_qnn_version_check", "0, 1", "0",
            "Takes a library whatever its API version. One of another major version may crash.",
            [](Options& options, Text value) { options.checks_version = !parse_flag(value); }},
           {"soc_model", "chips by name or number, `,` between", "0",
            "The chip to compile for; see below. Several need `ep.context_enable`.", set_soc_models},
           {"htp_arch", "0, 68, 69, 73, 75, 79, 81, 85, `,` between", "0",
            "The Hexagon generation. Must agree with `soc_model` if both are set.", set_htp_archs},
           {"vtcm_mb", "MiB, up to the chip's; one, or one for each chip", "0",
            "On-chip memory that a graph may use; 0 is all that the chip has.", set_vtcm},
           {"backend_log", "`auto`, `raw`", "`auto`",
            "`raw` logs every line of the backend at its own level; see [messages](messages.md).",
            [](Options& options, Text value) {
              options.raw_backend_log = parse_choice(value, {"auto", "raw"}) == "raw";
            }},
           {"log_findings", "0, 1", "1",
            "With 0, nodes on the CPU and withheld answers are logged as information, and not as warnings. For a "
            "program that reads the report and the status, as the commands do.",
            [](Options& options, Text value) { options.logs_findings = parse_flag(value); }},
       }},
      {"Placement",
       true,
       {
           {"offload_graph_io_quantization", "0, 1", "1",
            "Leaves the Quantize after a model's input and the Dequantize before its output to the CPU. Off when "
            "CPU fallback is disabled.",
            [](Options& options, Text value) { options.planner.offloads_io_quantization = parse_flag(value); }},
           {"cpu_nodes", "node names, `;` between", "none",
            "Keeps these nodes on the CPU. Names are those of the [report](report.md); an unknown one is an "
            "error.",
            [](Options& options, Text value) { options.recipe.cpu_nodes = split(value, ';'); }},
           {"op_affinity", "a JSON file", "none",
            "Keeps whole op types on the CPU: `{\"op_type\": {\"Softmax\": \"cpu\"}}`.", read_affinity},
           {"on_compile_error", "`fallback`, `fail`", "`fallback`",
            "Whether a node that fails to compile moves to the CPU or fails the session. "
            "`session.disable_cpu_ep_fallback=1` implies `fail`.",
            [](Options& options, Text value) {
              options.fails_on_compile_error = parse_choice(value, {"fallback", "fail"}) == "fail";
            }},
           {"max_shapes", "a count", "4 to 32, by the model's size",
            "How many sets of [shapes](shapes.md#many-shapes) each dynamic region keeps compiled at once. 0 leaves all "
            "nodes without fixed shapes to the CPU.",
            [](Options& options, Text value) { options.max_shapes = parse_number(value, 0, INT32_MAX); }},
           {"pad_shapes", "0, 1", "1",
            "Whether shapes that vary are [rounded up to buckets](shapes.md#buckets), where that leaves the answer as "
            "it is.",
            [](Options& options, Text value) { options.pads_shapes = parse_flag(value); }},
           {"op_packages", "`Op:Path:Entry[:Target]`, `,` between", "none",
            "† Libraries of custom ops. Every node of such an op type goes to its package, with its numbers and "
            "lists as parameters.",
            set_op_packages},
           {"report_path", "a file", "none",
            "Writes the [report](report.md): each node's placement and reason, and the partitions.",
            [](Options& options, Text value) { options.files.report_path = file_path(value); }},
       }},
      {"Checks",
       true,
       {
           {"verify", "`auto`, `always`, `off`", "`auto`",
            "`auto` watches every run and [checks](checks.md) the first against the CPU. `always` checks every run. "
            "With "
            "`off`, the NPU's answer stands whatever it is.",
            set_verify},
           {"repair_seconds", "seconds", "120", "How long the search for one cure may take. With 0 there is none.",
            [](Options& options, Text value) { options.verify.repair_seconds = parse_number(value, 0, INT32_MAX); }},
           {"headroom_bits", "0 to 14", "0",
            "Holds all tensors that may outgrow FP16 up to 2 to this power times smaller, as a repair would.",
            [](Options& options, Text value) { options.recipe.headroom = parse_number(value, 0, 14); }},
       }},
      {"Compiling",
       true,
       {
           {"htp_graph_finalization_optimization_mode", "0 to 3", "see there",
            "The compiler's effort; 0 is its own default. Unset, it is 3 for a partition with much work, and else 0. "
            "Mode 1 can make convolutions many times slower.",
            [](Options& options, Text value) { options.optimization_mode = parse_number(value, 0, 3); }},
           {"disable_rewrites", "names, `;` between, or `all`", "none", "Turns off [rewrites for speed](rewrites.md).",
            [](Options& options, Text value) { options.recipe.speed.disabled = rewrites_called(split(value, ';')); }},
           {"price_stand_ins", "0, 1", "0",
            "Compiles a partition with unpriced ops once more, with [stand-ins](rewrites.md#unpriced-ops) for them, "
            "and adds "
            "that estimate to the report.",
            [](Options& options, Text value) { options.planner.prices_stand_ins = parse_flag(value); }},
           {"tuning_path", "a file", "none",
            "The choices that [`hexglass tune`](commands.md#hexglass-tune) made for this model. The two options above "
            "go before it.",
            [](Options& options, Text value) {
              options.tuning = parse_tuning(read_named_file(options, value).text());
            }},
           {"disable_guards", "ids, `;` between", "none",
            "Turns off [guards](guards.md), to see whether the compiler still has their faults. Results may be wrong.",
            [](Options& options, Text value) {
              options.recipe.disabled_guards.clear();
              for (const std::string& id : split(value, ';'))
                options.recipe.disabled_guards.insert(guard_called(lower_case(trimmed(id))).id);
            }},
           {"enable_htp_fp16_precision", "0, 1", "0",
            "Sends the FP16 precision setting to the compiler. Since QAIRT 2.35, HTP computes in FP16 either way.",
            [](Options& options, Text value) { options.planner.compiler.graph.fp16_precision = parse_flag(value); }},
           {"htp_bf16_enable", "0, 1", "0",
            "Computes float32 ops in bfloat16 where HTP can. Needs SC8480XP or a later chip.",
            [](Options& options, Text value) { options.planner.passes.uses_bfloat16 = parse_flag(value); }},
           {"enable_htp_fp16_clamp_overflow", "0, 1", "0",
            "† From v79 on, a convolution that overflows saturates. Needs QAIRT 2.49.",
            [](Options& options, Text value) { options.planner.compiler.graph.clamps_overflow = parse_flag(value); }},
           {"enable_htp_monolithic_lstm", "0, 1", "0",
            "Sends that setting to the compiler. An LSTM is unrolled all the same, since HTP's own crashes on "
            "more than one step.",
            [](Options& options, Text value) { options.planner.compiler.graph.monolithic_lstm = parse_flag(value); }},
           {"enable_htp_matmul_lut", "0, 1", "1",
            "† Lets the compiler use its lookup-table MatMul, from QAIRT 2.51 on.",
            [](Options& options, Text value) { options.planner.compiler.graph.matmul_lut = parse_flag(value); }},
           {"use_native_matmul", "0, 1", "0",
            "Multiplies by constant weights with MatMul, and not with FullyConnected.",
            [](Options& options, Text value) { options.planner.passes.uses_matmul = parse_flag(value); }},
           {"enable_block_quant_weight_optimization", "0, 1", "0",
            "Weights in blocks keep their encoding wherever HTP has a right kernel for it, whatever this says.",
            accept_flag},
           {"htp_num_cores", "a count", "0",
            "† NPU cores for one graph. Needs `ep.context_enable` or `enable_htp_prepare_and_load`. The simulator "
            "runs no graph of several.",
            [](Options& options, Text value) { options.planner.compiler.graph.cores = parse_number(value, 0, 64); }},
           {"extended_udma", "0, 1", "0", "† Extended DMA mode, for v81 and later.",
            [](Options& options, Text value) { options.planner.compiler.context.extended_udma = parse_flag(value); }},
           {"enable_htp_graph_splitting", "0, 1", "0", "The compiler prepares a graph in pieces. Needs QAIRT 2.49.",
            [](Options& options, Text value) { options.planner.compiler.context.splits_graphs = parse_flag(value); }},
           {"htp_graph_splitting_num_prepare_threads", "a count", "0",
            "Threads for those pieces; 0 chooses. Needs QAIRT 2.51.",
            [](Options& options, Text value) {
              options.planner.compiler.context.splitting_threads = parse_number(value, 0, 1024);
            },
            "enable_htp_graph_splitting"},
           {"num_graph_prepare_threads", "1 to 1024", "see there",
            "Partitions that are compiled at once. By default as many as there are cores, up to 4.",
            [](Options& options, Text value) { options.planner.threads = parse_number(value, 1, 1024); }},
           {"enable_htp_cross_device_prepare", "0, 1", "0",
            "† The chip that `soc_model` names is compiled for on any host, whatever this says.", accept_flag},
           {"cache_dir", "a folder", "`$HEXGLASS_CACHE_DIR`",
            "Keeps compiled partitions between processes; see [deployment](deployment.md#the-cache). Empty for "
            "none.",
            [](Options& options, Text value) {
              options.planner.compiler.cache.folder = trimmed(value).empty() ? "" : file_path(value);
            }},
           {"cache_limit_mb", "MiB", "4096", "Beyond this size, the entries that were used longest ago are removed.",
            [](Options& options, Text value) {
              options.planner.compiler.cache.most_bytes = static_cast<uint64_t>(parse_number(value, 1, INT32_MAX))
                                                          << 20;
            }},
       }},
      {"Precompiled models",
       true,
       {
           {"enable_htp_prepare_only", "0, 1", "0",
            "Only writes the precompiled model; a run fails. Needs `ep.context_enable`.",
            [](Options& options, Text value) { options.planner.compiler.context.is_prepare_only = parse_flag(value); }},
           {"enable_htp_prepare_and_load", "0, 1", "0",
            "Saves each graph in memory and loads it again, as a precompiled model would be.",
            [](Options& options, Text value) { options.prepares_and_loads = parse_flag(value); }},
           {"enable_htp_spill_fill_buffer", "0, 1", "0",
            "† Records the size of the spill-fill buffer, so that a model with several binaries loads them around "
            "one.",
            [](Options& options, Text value) { options.exporting.records_spill_fill = parse_flag(value); }},
           {"htp_reused_io_limit_mb", "MiB", "0", "† Tells the loader how much memory inputs and outputs take.",
            [](Options& options, Text value) {
              options.planner.compiler.context.reused_io_limit_mb = parse_number(value, 0, INT32_MAX);
            }},
           {"htp_share_resource_optimization", "0, 1", "0",
            "† Such sessions share one backend, and their contexts one backup of on-chip memory. Not with "
            "`ep.context_embed_mode`.",
            [](Options& options, Text value) {
              options.planner.compiler.context.shares_resources = parse_flag(value);
            }},
           {"enable_vtcm_backup_buffer_sharing", "0, 1", "0", "† An older name for the previous option.",
            [](Options& options, Text value) {
              options.planner.compiler.context.shares_resources = parse_flag(value);
            }},
           {"disable_file_mapped_weights", "0, 1", "0 on Windows, 1 on Linux",
            "† Has the backend copy the weights, where it could take them from the mapped file piece by piece.",
            [](Options& options, Text value) { options.planner.compiler.context.maps_weights = !parse_flag(value); }},
       }},
      {"Running",
       true,
       {
           {"htp_performance_mode", "see below", "`default`", "† The session's vote for clocks and voltage.",
            [](Options& options, Text value) { options.running.performance_mode = parse_performance_mode(value); }},
           {"rpc_control_latency", "microseconds", "0", "† Its vote for the latency of calls to the NPU.",
            [](Options& options, Text value) { options.running.rpc_latency = parse_number(value, 0, INT32_MAX); }},
           {"qnn_context_priority",
            "`low`, `normal_low`, `normal`, `normal_high`, `high`, `high_plus`, `critical`, `critical_plus`",
            "`normal`", "† Its priority among the NPU's users.", set_priority},
           {"device_id", "a number", "0", "† The NPU that `htp_arch` and the votes are about.",
            [](Options& options, Text value) { options.device_id = parse_number(value, 0, INT32_MAX); }},
           {"enable_htp_shared_memory_allocator", "0, 1", "0",
            "† Tensors from the allocator `QnnHtpShared` reach the NPU without a copy. That allocator exists "
            "where FastRPC does.",
            [](Options& options, Text value) {
              options.planner.compiler.context.runs_on_shared_memory = parse_flag(value);
            }},
           {"enable_dx12_shared_memory_allocator", "0", "0", "Refused: it is for the GPU backend.", refuse_directx},
           {"genie_log_level", "none", "none", "Refused: Hexglass does not drive Genie.", refuse_genie},
       }},
      {"Profiles and graph dumps",
       true,
       {
           {"profiling_level", "`off`, `basic`, `detailed`, `optrace`", "`off`",
            "How much the backend measures; see [profiling](profiling.md).", set_profiling_level},
           {"profiling_file_path", "a file", "none",
            "The CSV file, to which rows are added. `<stem>_qnn.log` is written beside it.",
            [](Options& options, Text value) { options.profiling.csv_path = file_path(value); }, "profiling_level"},
           {"node_io_*", "see there", "see there", "The settings of [tensor dumps](dumps.md), for this session alone.",
            nullptr},
           {"dump_json_qnn_graph", "0, 1", "0", "Writes each partition's QNN graph, and the sizes of its tensors.",
            [](Options& options, Text value) { options.files.graph_json.is_on = parse_flag(value); }},
           {"json_qnn_graph_dir", "a folder", "`.`", "Where that goes.",
            [](Options& options, Text value) { options.files.graph_json.folder = file_path(value); },
            "dump_json_qnn_graph"},
           {"dump_qnn_ep_input_graph", "0, 1", "0",
            "Writes each ONNX graph that the provider is asked about, in the same form.",
            [](Options& options, Text value) { options.files.input_graph_json.is_on = parse_flag(value); }},
           {"dump_qnn_ep_input_graph_dir", "a folder", "`.`", "Where that goes.",
            [](Options& options, Text value) { options.files.input_graph_json.folder = file_path(value); },
            "dump_qnn_ep_input_graph"},
           {"enable_framework_op_trace", "0, 1", "0",
            "Writes `qnn_op_trace.json`: the ONNX nodes behind each QNN op, and the refused ones.",
            [](Options& options, Text value) { options.files.op_trace.is_on = parse_flag(value); }},
           {"framework_op_trace_dir", "a folder", "`.`", "Where that goes.",
            [](Options& options, Text value) { options.files.op_trace.folder = file_path(value); },
            "enable_framework_op_trace"},
           {"dump_qnn_ir_dlc", "0, 1", "0", "Also writes each partition as a DLC file.",
            [](Options& options, Text value) { options.files.dlc.is_on = parse_flag(value); }},
           {"dump_qnn_ir_dlc_dir", "a folder", "`.`", "Where that goes.",
            [](Options& options, Text value) { options.files.dlc.folder = file_path(value); }, "dump_qnn_ir_dlc"},
           {"qnn_ir_backend_path", "a file", "`libQnnIr.so`", "The library that writes them.",
            [](Options& options, Text value) { options.files.ir_path = file_path(value); }, "dump_qnn_ir_dlc"},
           {"skip_backend_op_validation", "0, 1", "0",
            "Leaves HTP out, so that a DLC may hold ops that it refuses. A run then fails.",
            [](Options& options, Text value) { options.validates_with_ir = parse_flag(value); }, "dump_qnn_ir_dlc"},
           {"qnn_saver_path", "a file", "none",
            "Also makes the calls that build and run each graph to Qualcomm's Saver library, which records them "
            "in `saver_output/`.",
            [](Options& options, Text value) { options.files.saver_path = file_path(value); }},
       }},
      {"Session config entries",
       false,
       {
           {"ep.context_enable", "0, 1", "0", "Writes a [precompiled model](deployment.md).",
            [](Options& options, Text value) { options.planner.compiler.exports = parse_flag(value); }},
           {"ep.context_file_path", "a file", "`<model>_ctx.onnx`",
            "Where. For a precompiled model in memory, the path beside which its binary lies.",
            [](Options& options, Text value) { options.context_file_path = path_of(value); }},
           {"ep.context_embed_mode", "0, 1", "0", "Puts the binary inside the model.",
            [](Options& options, Text value) { options.exporting.embeds = parse_flag(value); }},
           {"ep.context_node_name_prefix", "text", "none",
            "Goes before each node's `partition_name`. ONNX Runtime lets no provider rename the node itself.",
            [](Options& options, Text value) { options.exporting.node_name_prefix = value; }},
           {"ep.share_ep_contexts", "0, 1", "0",
            "Such models are written into one binary with shared weights, and loading them loads it once.",
            [](Options& options, Text value) { options.exporting.joins_group = parse_flag(value); }},
           {"ep.stop_share_ep_contexts", "0, 1", "0",
            "This model is the last of them, and its session writes the binary.",
            [](Options& options, Text value) { options.exporting.closes_group = parse_flag(value); },
            "ep.share_ep_contexts"},
       }},
  };
  return kGroups;
}

std::string options_table() {
  std::string text;
  for (const OptionGroup& group : option_groups()) {
    text += fmt::format("## {}\n\n| Option | Values | Default | Meaning |\n|---|---|---|---|\n", group.title);
    for (const OptionSpec& spec : group.options) {
      text += fmt::format("| `{}` | {} | {} | {} |\n", spec.key, spec.values, spec.fallback, spec.meaning);
    }
    text += "\n";
  }
  return text;
}

}  // namespace hexglass
