#include "plugin/options.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

namespace hexglass {
namespace {

using Text = const std::string&;

std::filesystem::path file_path(Text value) {
  if (trimmed(value).empty()) fail("it must name a file.");
  return value;
}

void set_soc_model(Options& options, Text value) {
  const std::optional<int> number = whole_number(value);
  if (number == 0) return;
  std::vector<std::string> names;
  for (const qnn::Chip& chip : qnn::all_chips()) {
    const bool is_named = !chip.name.empty();
    if (number == chip.soc_model || (is_named && lower_case(chip.name) == lower_case(trimmed(value))))
      options.soc_model = chip;
    if (is_named) names.emplace_back(chip.name);
  }
  if (!options.soc_model) {
    fail("it is no chip with an HTP that Hexglass knows.{} Give one name, such as SM8650, or its number, such as 57.",
         number ? "" : did_you_mean(trimmed(value), names));
  }
}

void set_htp_arch(Options& options, Text value) {
  std::string word = lower_case(trimmed(value));
  if (word.starts_with('v')) word.erase(0, 1);
  options.htp_arch = whole_number(word).value_or(-1);
  if (options.htp_arch != 0 && !qnn::typical_chip(options.htp_arch))
    fail("it must be one of 0, 68, 69, 73, 75, 79, 81, 85.");
}

void check_backend_type(Options& /*options*/, Text value) {
  if (parse_choice(value, {"htp", "cpu", "gpu", "saver", "ir"}) != "htp")
    fail("Hexglass drives only the NPU backend, 'htp'.");
}

struct OptionSpec {
  const char* key;
  const char* values;
  const char* fallback;
  const char* meaning;
  void (*apply)(Options&, Text);
};

constexpr auto kOptions = std::to_array<OptionSpec>({
    {"backend_path", "a file", "`libQnnHtp.so`",
     "Qualcomm's HTP library. A bare file name is searched for as described below.",
     [](Options& options, Text value) { options.backend_path = file_path(value); }},
    {"backend_type", "`htp`", "`htp`", "Picks the library by a short name. Cannot be set with `backend_path`.",
     check_backend_type},
    {"soc_model", "a chip's name or number", "0", "The chip to compile for; see below.", set_soc_model},
    {"htp_arch", "0, 68, 69, 73, 75, 79, 81, 85", "0",
     "The Hexagon generation. Must agree with `soc_model` if both are set.", set_htp_arch},
    {"vtcm_mb", "MiB, up to the chip's", "0", "On-chip memory that a graph may use; 0 is all that the chip has.",
     [](Options& options, Text value) { options.compiler.graph.vtcm_mb = parse_number(value, 0, 1024); }},
    {"htp_graph_finalization_optimization_mode", "0 to 3", "0",
     "The compiler's effort; 0 is its own default. Mode 1 can make convolutions many times slower.",
     [](Options& options, Text value) { options.compiler.graph.optimization_mode = parse_number(value, 0, 3); }},
    {"enable_htp_fp16_precision", "0, 1", "0",
     "Sends the FP16 precision setting to the compiler. Since QAIRT 2.35, HTP computes in FP16 either way.",
     [](Options& options, Text value) { options.compiler.graph.fp16_precision = parse_flag(value); }},
    {"offload_graph_io_quantization", "0, 1", "1",
     "Leaves the Quantize after a model's input and the Dequantize before its output to the CPU. Off when CPU fallback "
     "is disabled.",
     [](Options& options, Text value) { options.compiler.offloads_io_quantization = parse_flag(value); }},
    {"backend_log", "`auto`, `raw`", "`auto`",
     "`raw` logs every line of the backend at its own level; see [messages](messages.md).",
     [](Options& options, Text value) {
       options.raw_backend_log = parse_choice(value, {"auto", "raw"}) == "raw";
     }},
    {"on_compile_error", "`fallback`, `fail`", "`fallback`",
     "Whether a node that fails to compile moves to the CPU or fails the session. "
     "`session.disable_cpu_ep_fallback=1` implies `fail`.",
     [](Options& options, Text value) {
       options.fails_on_compile_error = parse_choice(value, {"fallback", "fail"}) == "fail";
     }},
    {"cpu_nodes", "node names, `;` between", "none",
     "Keeps these nodes on the CPU. Names are those of the [report](report.md); an unknown one is an error.",
     [](Options& options, Text value) { options.compiler.cpu_nodes = split(value, ';'); }},
    {"report_path", "a file", "none",
     "Writes the [report](report.md): each node's placement and reason, and the partitions.",
     [](Options& options, Text value) {
       options.report_path = file_path(value);
       options.compiler.graph.wants_estimate = true;
     }},
});

// Options of onnxruntime-qnn that have no effect here, and so are refused by name.
constexpr std::string_view kNotImplemented =
    "skip_qnn_version_check device_id htp_bf16_enable enable_htp_fp16_clamp_overflow enable_htp_monolithic_lstm "
    "enable_htp_matmul_lut use_native_matmul enable_block_quant_weight_optimization htp_num_cores "
    "enable_htp_graph_splitting htp_graph_splitting_num_prepare_threads enable_htp_cross_device_prepare extended_udma "
    "op_affinity op_packages enable_htp_prepare_only enable_htp_prepare_and_load "
    "enable_htp_spill_fill_buffer htp_reused_io_limit_mb htp_share_resource_optimization "
    "enable_vtcm_backup_buffer_sharing disable_file_mapped_weights num_graph_prepare_threads htp_performance_mode "
    "rpc_control_latency qnn_context_priority enable_htp_shared_memory_allocator enable_dx12_shared_memory_allocator "
    "profiling_level profiling_file_path dump_json_qnn_graph json_qnn_graph_dir dump_qnn_ep_input_graph "
    "dump_qnn_ep_input_graph_dir enable_framework_op_trace framework_op_trace_dir dump_qnn_ir_dlc dump_qnn_ir_dlc_dir "
    "qnn_ir_backend_path skip_backend_op_validation qnn_saver_path genie_log_level";

void apply_option(Options& options, Text key, Text value) {
  const auto* spec = std::ranges::find(kOptions, key, &OptionSpec::key);
  if (spec == kOptions.end()) {
    if (std::ranges::count(split(kNotImplemented, ' '), key) > 0) {
      fail("The option '{}' of onnxruntime-qnn is not implemented in Hexglass {}. Remove it.", key, HEXGLASS_VERSION);
    }
    std::vector<std::string> keys;
    for (const OptionSpec& known : kOptions) keys.emplace_back(known.key);
    const std::string suggestion = did_you_mean(key, keys);
    fail("Unknown option '{}'.{}", key,
         suggestion.empty() ? fmt::format(" The options are {}.", fmt::join(keys, ", ")) : suggestion);
  }
  try {
    spec->apply(options, value);
  } catch (const Error& error) {
    fail("The option '{}' cannot be '{}': {}", key, value, error.what());
  }
}

void check_arch(const Options& options, const qnn::Chip& chip) {
  if (options.htp_arch == 0 || options.htp_arch == chip.arch) return;
  fail("The option 'htp_arch' is {}, but {} {} is v{}. Remove htp_arch, or set it to {}.", options.htp_arch,
       options.soc_model ? "the option 'soc_model' names a chip that disagrees:" : "this machine's", chip.label(),
       chip.arch, chip.arch);
}

}  // namespace

Options parse_options(const std::map<std::string, std::string>& entries, const std::string& provider) {
  Options options;
  const std::string prefix = fmt::format("ep.{}.", lower_case(provider));
  for (const auto& [key, value] : entries) {
    if (key.starts_with(prefix)) apply_option(options, key.substr(prefix.size()), value);
  }
  if (options.backend_path && entries.contains(prefix + "backend_type")) {
    fail("The options 'backend_type' and 'backend_path' both choose the library. Set only one.");
  }
  if (options.soc_model) check_arch(options, *options.soc_model);

  const auto is_on = [&](const char* key) { return entries.contains(key) && entries.at(key) == "1"; };
  if (is_on("session.disable_cpu_ep_fallback")) {
    options.compiler.allows_cpu_fallback = false;
    options.compiler.offloads_io_quantization = false;
    options.fails_on_compile_error = true;
  }
  for (const char* key : {"ep.context_enable", "ep.share_ep_contexts"}) {
    if (is_on(key))
      fail("The session option '{}' needs EPContext models, which Hexglass {} does not write or load.", key,
           HEXGLASS_VERSION);
  }
  return options;
}

std::optional<qnn::Chip> requested_chip(const Options& options) {
  return options.soc_model || !qnn::kIsSimulator ? options.soc_model : qnn::typical_chip(options.htp_arch);
}

void fit_to_chip(Options& options, const qnn::Chip& chip) {
  check_arch(options, chip);
  int& vtcm_mb = options.compiler.graph.vtcm_mb;
  // The compiler would accept it, and make a graph that the chip cannot load.
  if (vtcm_mb > chip.vtcm_mb)
    fail("The option 'vtcm_mb' cannot be '{}': {} has {} MiB.", vtcm_mb, chip.label(), chip.vtcm_mb);
  if (vtcm_mb == 0) vtcm_mb = chip.vtcm_mb;
}

std::string options_table() {
  std::string table = "| Option | Values | Default | Meaning |\n|---|---|---|---|\n";
  for (const OptionSpec& spec : kOptions) {
    table += fmt::format("| `{}` | {} | {} | {} |\n", spec.key, spec.values, spec.fallback, spec.meaning);
  }
  return table;
}

}  // namespace hexglass
