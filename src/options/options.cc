#include "options/options.h"

#include <algorithm>
#include <utility>

#include "base/os.h"
#include "base/text.h"
#include "options/option_table.h"
#include "passes/table.h"

namespace hexglass {
namespace {

void refuse_unknown(const std::string& key) {
  std::vector<std::string> keys;
  for (const OptionGroup& group : option_groups()) {
    for (const OptionSpec& spec : group.options) {
      if (spec.key == key && group.are_provider_options) return;
      if (spec.key == key) fail("'{}' is no provider option, but an entry of the session's config.", key);
      if (group.are_provider_options) keys.emplace_back(spec.key);
    }
  }
  const std::string suggestion = did_you_mean(key, keys);
  fail("Unknown option '{}'.{}", key,
       suggestion.empty() ? fmt::format(" The options are {}.", fmt::join(keys, ", ")) : suggestion);
}

bool is_switched_on(const ConfigEntries& entries, const std::string& key) {
  static const std::set<std::string> kOff = {"0", "false", "off"};
  return entries.contains(key) && !kOff.contains(lower_case(trimmed(entries.at(key))));
}

void apply_group(Options& options, const OptionGroup& group, const ConfigEntries& entries, const std::string& prefix) {
  for (const OptionSpec& spec : group.options) {
    const auto entry = entries.find(prefix + spec.key);
    if (entry == entries.end() || spec.apply == nullptr) continue;
    try {
      spec.apply(options, entry->second);
    } catch (const Error& error) {
      fail("The option '{}' cannot be '{}': {}", spec.key, entry->second, error.what());
    }
    if (spec.needs != nullptr && is_switched_on(entries, entry->first) &&
        !is_switched_on(entries, prefix + spec.needs)) {
      options.warnings.push_back(fmt::format("The option '{}' does nothing without '{}'.", spec.key, spec.needs));
    }
  }
}

void check_arch(const Options& options, int arch, const qnn::Chip& chip) {
  if (arch == chip.arch) return;
  fail("The option 'htp_arch' is {}, but {} {} is v{}. Remove htp_arch, or set it to {}.", arch,
       options.soc_models.empty() ? "this machine's" : "the option 'soc_model' names a chip that disagrees:",
       chip.label(), chip.arch, chip.arch);
}

Target target_for(const qnn::Chip& chip, int vtcm_mb) {
  // The compiler would accept it, and make a graph that the chip cannot load.
  if (vtcm_mb > chip.vtcm_mb)
    fail("The option 'vtcm_mb' cannot be '{}': {} has {} MiB.", vtcm_mb, chip.label(), chip.vtcm_mb);
  return {chip, vtcm_mb != 0 ? vtcm_mb : chip.vtcm_mb};
}

// The chips that the options name, the least capable first, since the nodes are placed for that one.
std::vector<Target> named_targets(const Options& options) {
  std::vector<qnn::Chip> chips = options.soc_models;
  const std::vector<int>&archs = options.htp_archs, &memories = options.vtcm_mbs;
  if (chips.empty() && (qnn::is_simulator() || options.planner.compiler.exports)) {
    for (const int arch : archs) chips.push_back(qnn::typical_chip(arch).value());
  }
  if (archs.size() > std::max<size_t>(chips.size(), 1) || (!archs.empty() && archs.size() < chips.size()) ||
      (memories.size() > 1 && memories.size() != chips.size())) {
    fail("The options 'soc_model', 'htp_arch' and 'vtcm_mb' list {}, {} and {} values, which do not pair up.",
         options.soc_models.size(), archs.size(), memories.size());
  }
  std::vector<Target> targets;
  for (size_t i = 0; i < chips.size(); ++i) {
    if (!archs.empty()) check_arch(options, archs[i], chips[i]);
    if (std::ranges::count(chips, chips[i].soc_model, &qnn::Chip::soc_model) > 1) {
      fail("The options 'soc_model' and 'htp_arch' name {} twice.", chips[i].label());
    }
    targets.push_back(target_for(chips[i], memories.empty() ? 0 : memories[i % memories.size()]));
  }
  std::ranges::stable_sort(
      targets, {}, [](const Target& each) { return std::tuple(each.chip.has_float, each.chip.arch, each.vtcm_mb); });
  return targets;
}

void check_combinations(const Options& options) {
  const CompilerSettings& compiler = options.planner.compiler;
  const ExportSettings& exporting = options.exporting;
  const auto forbid = [](bool is_so, std::string_view sentence) {
    if (is_so) fail("{}", sentence);
  };
  const bool has_several_chips = exporting.targets.size() > 1, writes_group = exporting.joins_group && compiler.exports;
  forbid(has_several_chips && !compiler.exports,
         "The option 'soc_model' or 'htp_arch' names several chips, which needs 'ep.context_enable'.");
  forbid(has_several_chips && writes_group, "The option 'ep.share_ep_contexts' works for one chip at a time.");
  forbid(compiler.context.is_prepare_only && !compiler.exports,
         "The option 'enable_htp_prepare_only' needs 'ep.context_enable'.");
  forbid(compiler.context.is_prepare_only && options.prepares_and_loads,
         "The options 'enable_htp_prepare_only' and 'enable_htp_prepare_and_load' exclude each other.");
  forbid(options.prepares_and_loads && !compiler.exports && !options.context_file_path.empty(),
         "The option 'enable_htp_prepare_and_load' writes to 'ep.context_file_path' only with 'ep.context_enable'.");
  forbid(compiler.exports && os::expand_home(text_of(options.context_file_path)) != options.context_file_path,
         "The option 'ep.context_file_path' starts with '~', which ONNX Runtime would take for a folder of that name. "
         "Give the full path.");
  forbid(compiler.graph.cores != 0 && !compiler.exports && !options.prepares_and_loads,
         "The option 'htp_num_cores' needs 'ep.context_enable' or 'enable_htp_prepare_and_load'.");
  forbid(
      writes_group && exporting.embeds,
      "The option 'ep.share_ep_contexts' puts several models into one file, and so excludes 'ep.context_embed_mode'.");
  forbid(compiler.context.shares_resources && exporting.embeds,
         "The option 'htp_share_resource_optimization' excludes 'ep.context_embed_mode'.");
  forbid(options.verify.mode == VerifySettings::Mode::always && compiler.exports,
         "The option 'verify' cannot be 'always' with 'ep.context_enable', since the CPU then has no weights.");
  forbid(options.validates_with_ir && options.files.dlc.is_on && compiler.exports,
         "The option 'skip_backend_op_validation' leaves HTP out, and so excludes 'ep.context_enable'.");
}

void choose_speed(Options& options) {
  SpeedSettings& speed = options.recipe.speed;
  if (options.tuning) {
    const std::set<std::string> disabled = std::exchange(speed, options.tuning->speed).disabled;
    speed.disabled.insert(disabled.begin(), disabled.end());
    if (!options.optimization_mode) options.optimization_mode = options.tuning->optimization_mode;
  }
  // These two depend on the shapes, and would leave the models of a group with different weights.
  if (options.exporting.joins_group)
    speed.disabled.insert({"crop_kernels", "fold_upsampling", "split_heads", "widen_weights"});
  if (options.optimization_mode) speed.disabled.insert(kHigherEffort);
  options.recipe.optimization_mode = options.optimization_mode.value_or(0);
}

void derive_settings(Options& options) {
  choose_speed(options);
  CompilerSettings& compiler = options.planner.compiler;
  if (!options.planner.allows_cpu_fallback) options.planner.offloads_io_quantization = false;
  options.verify.may_use_cpu = options.planner.allows_cpu_fallback;
  options.planner.passes.watches = options.verify.mode != VerifySettings::Mode::off;
  if (!options.planner.allows_cpu_fallback) options.fails_on_compile_error = true;
  // A graph that was prepared in pieces runs only after it is loaded.
  compiler.reloads =
      (options.prepares_and_loads || compiler.context.splits_graphs) && !compiler.context.is_prepare_only;
  options.profiling.lists_source_nodes =
      options.files.op_trace.is_on && options.profiling.level > qnn::ProfileLevel::basic;
  compiler.graph.profile_level = options.profiling.level;
  if (options.dump)
    options.planner.values_to_tap = [dump = *options.dump](const Node& node) { return dump.values_to_read(node); };
  // The report has the compiler's estimate.
  if (options.files.report_path)
    compiler.graph.profile_level = std::max(options.profiling.level, qnn::ProfileLevel::basic);
}

// If any such option is given, the variables count for nothing.
std::optional<dump::Settings> dump_settings(const ConfigEntries& entries, const std::string& prefix) {
  ConfigEntries own;
  for (const auto& [key, value] : entries) {
    if (key.starts_with(prefix)) own.emplace(key.substr(prefix.size()), value);
  }
  if (own.empty()) return dump::parse_settings(os::environment_with_prefix(dump::kVariablePrefix));
  std::erase_if(own, [](const auto& entry) { return entry.second.empty(); });
  return dump::parse_settings(own, dump::Source::options);
}

}  // namespace

std::string option_prefix(const std::string& provider) { return fmt::format("ep.{}.", lower_case(provider)); }

std::optional<std::filesystem::path> report_path_in(const ConfigEntries& entries, const std::string& provider) {
  const auto entry = entries.find(option_prefix(provider) + "report_path");
  if (entry == entries.end() || trimmed(entry->second).empty()) return std::nullopt;
  return os::expand_home(entry->second);
}

Options parse_options(const ConfigEntries& entries, const std::string& provider) {
  Options options;
  options.planner.compiler.cache.folder = os::expand_home(os::environment("HEXGLASS_CACHE_DIR").value_or(""));
  const std::string prefix = option_prefix(provider), dump_prefix = prefix + dump::kOptionPrefix;
  for (const auto& entry : entries) {
    if (entry.first.starts_with(prefix) && !entry.first.starts_with(dump_prefix))
      refuse_unknown(entry.first.substr(prefix.size()));
  }
  for (const OptionGroup& group : option_groups())
    apply_group(options, group, entries, group.are_provider_options ? prefix : "");
  if (options.backend_path && entries.contains(prefix + "backend_type")) {
    fail("The options 'backend_type' and 'backend_path' both choose the library. Set only one.");
  }
  const auto strictness = entries.find("session.disable_cpu_ep_fallback");
  options.planner.allows_cpu_fallback = strictness == entries.end() || strictness->second != "1";
  options.dump = dump_settings(entries, dump_prefix);
  options.exporting.targets = named_targets(options);
  check_combinations(options);
  derive_settings(options);
  return options;
}

std::optional<qnn::Chip> requested_chip(const Options& options) {
  const std::vector<Target>& targets = options.exporting.targets;
  return targets.empty() ? std::nullopt : std::optional(targets.front().chip);
}

Options fitted_to_backend(Options options, const qnn::Backend& backend) {
  CompilerSettings& compiler = options.planner.compiler;
  std::vector<Target>& targets = options.exporting.targets;
  if (targets.empty()) {
    if (!options.htp_archs.empty()) check_arch(options, options.htp_archs[0], backend.chip());
    targets = {target_for(backend.chip(), options.vtcm_mbs.empty() ? 0 : options.vtcm_mbs[0])};
  }
  options.recipe.target = targets[0];
  if (options.tuning && options.tuning->soc_model != backend.chip().soc_model) {
    options.warnings.push_back(
        fmt::format("The file of the option 'tuning_path' was made for soc_model {}, and may slow {} down.",
                    options.tuning->soc_model, backend.chip().label()));
  }
  options.planner.passes.uses_float16 = backend.chip().arch == 68;
  options.planner.passes.overflows_to_nan =
      std::ranges::any_of(targets, [](const Target& each) { return each.chip.arch >= 81; });
  options.planner.passes.narrows_ports = !compiler.exports && !options.files.dlc.is_on;
  options.planner.keeps_programs = options.files.graph_json.is_on || options.files.dlc.is_on ||
                                   options.files.saver_path ||
                                   (compiler.exports && (options.exporting.joins_group || targets.size() > 1));

  // The backend would pass over a graph setting that it does not know, without a word.
  const auto need = [&](bool is_set, const char* key, uint32_t minor) {
    if (is_set && !backend.library().is_at_least(minor))
      fail("The option '{}' needs QAIRT 2.{}, and this is {}.", key, minor, backend.build_id());
  };
  need(compiler.graph.clamps_overflow, "enable_htp_fp16_clamp_overflow", 49);
  need(compiler.context.splits_graphs, "enable_htp_graph_splitting", 49);
  need(compiler.context.splitting_threads > 0, "htp_graph_splitting_num_prepare_threads", 51);
  need(compiler.context.reused_io_limit_mb > 0, "htp_reused_io_limit_mb", 45);
  need(options.profiling.level == qnn::ProfileLevel::optrace, "profiling_level", 39);
  need(targets.size() > 1, "soc_model", 48);
  constexpr int kFirstWithBfloat16 = 88;
  if (options.planner.passes.uses_bfloat16 &&
      (backend.chip().soc_model < kFirstWithBfloat16 || backend.chip().arch < 81)) {
    fail("The option 'htp_bf16_enable' needs SC8480XP (soc_model 88) or a later chip, and this is {}.",
         backend.chip().label());
  }
  options.planner.makes_regions =
      options.max_shapes != 0 && !compiler.exports && why_it_cannot_run(options, backend).empty();
  return options;
}

std::string why_it_cannot_run(const Options& options, const qnn::Backend& backend) {
  if (options.planner.compiler.context.is_prepare_only) {
    return "This session only writes a precompiled model (option 'enable_htp_prepare_only'). Load that model to run "
           "it.";
  }
  if (backend.library().id() == qnn::api::BackendId::ir)
    return "This session only writes DLC files (option 'skip_backend_op_validation').";
  if (qnn::is_simulator() && options.planner.compiler.graph.cores > 1)
    return "The simulator gives no result for a graph of several cores (option 'htp_num_cores').";
  return "";
}

std::optional<Recipe> with_recipe_option(const Options& options, const Recipe& recipe, std::string_view key,
                                         const std::string& value) {
  if (key != "cpu_nodes" && key != "disable_rewrites" && key != "disable_guards") return std::nullopt;
  Options changed = options;
  changed.recipe = recipe;
  for (const OptionGroup& group : option_groups()) {
    const auto spec = std::ranges::find(group.options, key, &OptionSpec::key);
    if (spec != group.options.end()) spec->apply(changed, value);
  }
  choose_speed(changed);
  return changed.recipe;
}

}  // namespace hexglass
