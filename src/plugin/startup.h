// Finds Qualcomm's libraries and starts them, with errors that name the option behind each.
#pragma once

#include "plugin/options.h"

namespace hexglass {

// The backend that compiles and runs. A Saver or IR library that is named as the backend goes into `options` instead.
std::shared_ptr<const qnn::Backend> start_backend(const Log& log, Options& options, Sharing& sharing);

// Qualcomm's Saver or IR library, which `option` names, for the same chip as `main`.
std::shared_ptr<const qnn::Backend> start_recorder(const Log& log, const qnn::Backend& main,
                                                   const std::filesystem::path& path, qnn::api::BackendId id,
                                                   const char* option);

}  // namespace hexglass
