#pragma once

#include <nlohmann/json.hpp>

#include "planner/status.h"

namespace hexglass {

nlohmann::ordered_json status_json(const Status& status);
nlohmann::ordered_json repair_json(const RepairRecord& repair);
RepairRecord repair_from_json(const nlohmann::ordered_json& json);

}  // namespace hexglass
