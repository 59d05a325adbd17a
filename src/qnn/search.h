#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hexglass::qnn {

// Where Qualcomm's libraries may be: the SDK at QNN_SDK_ROOT, then its Python wheel within each of `package_folders`.
std::vector<std::filesystem::path> library_folders(const std::vector<std::filesystem::path>& package_folders);

std::optional<std::filesystem::path> folder_holding(const std::filesystem::path& file,
                                                    const std::vector<std::filesystem::path>& folders);

// A path that loads. A bare file name is looked for in `folders`, then on the loader's path.
std::filesystem::path find_library(const std::filesystem::path& wanted,
                                   const std::vector<std::filesystem::path>& folders);

}  // namespace hexglass::qnn
