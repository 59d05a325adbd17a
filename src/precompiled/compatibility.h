// The string in a precompiled model's metadata by which an application can tell, without loading it, whether it suits.
#pragma once

#include "precompiled/exporting.h"

namespace hexglass {

std::string compatibility_text(const qnn::Backend& backend, const std::vector<Target>& targets);

// Numbered as in ONNX Runtime.
enum class Compatibility { unknown, best, runs, unsupported };

// `build_id` is that of the library that would load the model. With no chip, any will do.
Compatibility judge_compatibility(std::string_view text, std::string_view build_id,
                                  const std::optional<qnn::Chip>& chip);

}  // namespace hexglass
