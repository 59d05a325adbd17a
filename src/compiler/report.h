#pragma once

#include "compiler/plan.h"

namespace hexglass {

// The JSON that the option report_path asks for; docs/report.md describes it.
std::string report_json(const Plan& plan, const qnn::Backend& backend, int vtcm_mb);

}  // namespace hexglass
