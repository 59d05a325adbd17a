#pragma once

#include "runtime/padding/trials.h"

namespace hexglass {

// Completes the first of `candidates` with which padding proves sound, on small inputs that are made from `real`.
std::optional<Way> find_way(const Log& log, PaddingTrials& trials, const std::vector<Way>& candidates,
                            const Sample::Inputs& real);

}  // namespace hexglass
