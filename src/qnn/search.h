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

struct DspCheck {
  std::string name;
  bool is_ok = false;
  std::string finding;
};

// What a device needs before Qualcomm's library can reach its DSP. None of this has run on one.
std::vector<DspCheck> dsp_checks(const std::filesystem::path& backend_folder, const std::filesystem::path& devices);

}  // namespace hexglass::qnn
