// What a device needs before Qualcomm's library can reach its DSP. None of this has run on one.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"

namespace hexglass::qnn {

// The DSP loads its half of the backend, the skeleton, from the folders in a variable of the environment.
struct DspPath {
  const char* variable;
  // The user's folders, and then the backend's own.
  std::string folders;
  // Why the DSP would get no skeleton, or another release's.
  std::optional<std::string> problem;
};
DspPath dsp_path_for(const std::filesystem::path& backend_folder);
// Sets the variable, and warns of a problem.
void lead_dsp_to(const Log& log, const std::filesystem::path& backend_folder);

struct DspCheck {
  std::string name;
  bool is_ok = false;
  std::string finding;
};
std::vector<DspCheck> dsp_checks(const std::filesystem::path& backend_folder, const std::filesystem::path& devices);

}  // namespace hexglass::qnn
