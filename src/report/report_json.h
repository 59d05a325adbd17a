#pragma once

#include "planner/plan.h"
#include "planner/status.h"

namespace hexglass {

struct ReportedError {
  ErrorFields fields;
  std::string message;
};

// The JSON that the option report_path asks for; docs/report.md describes it. `backend` is null if none has started.
std::string report_json(const Plan& plan, const qnn::Backend* backend, const std::optional<ReportedError>& error,
                        const Status& status);

}  // namespace hexglass
