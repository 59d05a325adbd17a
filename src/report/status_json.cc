#include "report/status_json.h"

#include <algorithm>

#include "base/error.h"

namespace hexglass {
namespace {

// In the order of their enum.
constexpr std::array kCureNames = {"none", "rebuilt", "headroom", "without_rewrites", "cpu_nodes", "cpu"};

}  // namespace

nlohmann::ordered_json repair_json(const RepairRecord& repair) {
  return {{"nodes", repair.nodes},
          {"cause", repair.cause},
          {"cure", kCureNames.at(static_cast<size_t>(repair.cure))},
          {"headroom_bits", repair.headroom},
          {"disable_rewrites", repair.disabled_rewrites},
          {"cpu_nodes", repair.cpu_nodes},
          {"message", repair.message},
          {"from_cache", repair.is_from_cache}};
}

RepairRecord repair_from_json(const nlohmann::ordered_json& json) {
  const auto* const cure = std::ranges::find(kCureNames, json.at("cure").get<std::string>());
  const int headroom = json.at("headroom_bits");
  if (cure == kCureNames.end() || headroom < 0 || headroom > 30) fail("it holds no known cure");
  return {json.at("nodes"),
          json.at("cause"),
          static_cast<RepairRecord::Cure>(cure - kCureNames.begin()),
          headroom,
          json.at("disable_rewrites"),
          json.at("cpu_nodes"),
          json.at("message")};
}

nlohmann::ordered_json status_json(const Status& status) {
  nlohmann::ordered_json repairs = nlohmann::ordered_json::array();
  for (const RepairRecord& repair : status.repairs) repairs.push_back(repair_json(repair));
  return {{"npu_runs", status.npu_runs},
          {"cpu_runs", status.cpu_runs},
          {"checked_runs", status.checked_runs},
          {"reasons", status.reasons},
          {"repairs", repairs},
          {"repairs_under_way", status.repairs_under_way},
          {"padded_runs", status.padded_runs},
          {"padded_share", status.padded_share}};
}

}  // namespace hexglass
