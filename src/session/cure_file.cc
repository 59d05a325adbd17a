#include "session/cure_file.h"

#include "report/status_json.h"

namespace hexglass {
namespace {

constexpr int kCuresVersion = 1;

// It need not cover all: a cure that does not suit is checked like any other build.
Digest cure_key(const Options& options, const qnn::Backend& backend, const Region& region, const Weights& weights) {
  const Recipe& recipe = options.recipe;
  std::string text =
      fmt::format("cures {} {} {} {} {} {} {} {} {} {}", HEXGLASS_VERSION, backend.build_id(),
                  recipe.target.chip.soc_model, recipe.target.vtcm_mb, recipe.optimization_mode, recipe.speed.disabled,
                  recipe.disabled_guards, recipe.cpu_nodes, recipe.headroom, options.verify.may_use_cpu);
  for (const Node& node : region.graph.nodes) text += fmt::format(" {:?} {} {}", node.name, node.op_type, node.inputs);
  for (const GraphValue& value : region.graph.values) text += value.describe();
  for (const auto& entry : weights)
    text += hexadecimal(digest_of({static_cast<const std::byte*>(entry.second.data), entry.second.bytes}));
  return digest_of(text);
}

}  // namespace

CureFile::CureFile(const Options& options, const qnn::Backend& backend, const Region& region, const Weights& weights)
    : entry_(options.planner.compiler.cache, cure_key(options, backend, region, weights)) {
  try {
    const std::optional<Compilation> kept = entry_.read();
    if (!kept) return;
    const auto json = nlohmann::ordered_json::parse(kept->binary.text());
    if (json.at("version") != kCuresVersion) return;
    for (const nlohmann::ordered_json& repair : json.at("repairs"))
      repairs_.emplace_back(repair_from_json(repair)).is_from_cache = true;
  } catch (const std::exception&) {
    repairs_.clear();
  }
}

void CureFile::add(const Log& log, const RepairRecord& repair) {
  repairs_.push_back(repair);
  nlohmann::ordered_json json = {{"format", "hexglass-cures"}, {"version", kCuresVersion}};
  for (const RepairRecord& each : repairs_) json["repairs"].push_back(repair_json(each));
  entry_.write(log, {.binary = Bytes::of(json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))});
}

}  // namespace hexglass
