#pragma once

#include "qnn/library.h"

namespace hexglass::qnn {

// Loads `wanted`. A bare file name is looked for in the SDK at QNN_SDK_ROOT, then in Qualcomm's Python wheel within
// each of `package_folders`, then on the loader's path.
Library find_library(const std::filesystem::path& wanted, const std::vector<std::filesystem::path>& package_folders);

}  // namespace hexglass::qnn
