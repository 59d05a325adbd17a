// Qualcomm's other libraries, with errors that name the option which asks for each.
#pragma once

#include "qnn/backend.h"

namespace hexglass::qnn {

// Fails unless the library is the backend `id`.
Library library_of_kind(const std::filesystem::path& path, const std::vector<std::filesystem::path>& folders,
                        api::BackendId id, const char* option);

// The Saver or IR library, for the same chip as `main`.
std::shared_ptr<const Backend> start_recorder(const Log& log, const Backend& main, const std::filesystem::path& path,
                                              api::BackendId id, const char* option);

}  // namespace hexglass::qnn
