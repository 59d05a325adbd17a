#include "qnn/dsp.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/os.h"
#include "base/outputs.h"
#include "base/text.h"

namespace hexglass::qnn {
namespace {

// By name, the first in `folders` of each.
std::map<std::string, std::filesystem::path> skeletons_in(const std::vector<std::string>& folders) {
  std::map<std::string, std::filesystem::path> found;
  std::error_code unreadable;
  for (const std::string& folder : folders) {
    for (const auto& entry : std::filesystem::directory_iterator(path_of(folder), unreadable)) {
      const std::string name = text_of(entry.path().filename());
      if (name.starts_with("libQnnHtpV") && name.ends_with("Skel.so")) found.emplace(name, entry.path());
    }
  }
  return found;
}

// The wheel has them beside the backend, and the SDK in lib/hexagon-v73/unsigned and its like.
std::vector<std::string> own_skeleton_folders(const std::filesystem::path& backend_folder) {
  std::vector<std::string> folders;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(backend_folder.parent_path(), unreadable)) {
    if (text_of(entry.path().filename()).starts_with("hexagon-v"))
      folders.push_back(text_of(entry.path() / "unsigned"));
  }
  std::ranges::sort(folders);
  const std::vector beside = {text_of(backend_folder)};
  return folders.empty() || !skeletons_in(beside).empty() ? beside : folders;
}

bool have_one_content(const std::filesystem::path& first, const std::filesystem::path& second) {
  return std::filesystem::equivalent(first, second) || os::map_file(first).text() == os::map_file(second).text();
}

DspCheck check_rpc_library() try {
  const os::SharedLibrary loaded(os::rpc_library_path());
  return {"FastRPC", true, text_of(os::rpc_library_path()) + " loads"};
} catch (const Error& error) {
  return {"FastRPC", false, fmt::format("{}; install the system's FastRPC package", error.what())};
}

}  // namespace

DspPath dsp_path_for(const std::filesystem::path& backend_folder) {
  // FastRPC reads the second only without the first.
  const char* variable = os::environment("DSP_LIBRARY_PATH") ? "DSP_LIBRARY_PATH" : "ADSP_LIBRARY_PATH";
  std::vector<std::string> folders = split(os::environment(variable).value_or(""), ';');
  const std::vector<std::string> own_folders = own_skeleton_folders(backend_folder);
  for (const std::string& folder : own_folders) {
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  DspPath path{variable, fmt::to_string(fmt::join(folders, ";"))};
  const auto found = skeletons_in(folders), own = skeletons_in(own_folders);
  if (found.empty())
    path.problem = fmt::format("no libQnnHtpV*Skel.so is in {}; set {} to their folder, with ';' between folders",
                               path.folders, variable);
  for (const auto& [name, file] : found) {
    if (!file_begins_with(file, "\177ELF")) {
      path.problem = fmt::format("{} is no library", text_of(file));
    } else if (own.contains(name) && !have_one_content(file, own.at(name))) {
      path.problem = fmt::format("{} leads to {}, which differs from the backend's own {}; take its folder out",
                                 variable, text_of(file), text_of(own.at(name)));
    }
  }
  return path;
}

void lead_dsp_to(const Log& log, const std::filesystem::path& backend_folder) {
  const DspPath path = dsp_path_for(backend_folder);
  if (os::environment(path.variable) != path.folders) os::set_environment(path.variable, path.folders);
  if (path.problem) log.write(Severity::warning, printable(fmt::format("The DSP may not start: {}.", *path.problem)));
}

std::vector<DspCheck> dsp_checks(const std::filesystem::path& backend_folder, const std::filesystem::path& devices) {
  const os::DspDevice device = os::dsp_device(devices);
  std::vector<DspCheck> checks = {{"DSP", device.access == os::DspDevice::Access::usable, device.finding},
                                  check_rpc_library()};
  if (!os::traits().has_dsp_path) return checks;
  const DspPath path = dsp_path_for(backend_folder);
  checks.push_back({"DSP's path", !path.problem, path.problem.value_or(path.folders + " has libQnnHtpV*Skel.so")});
  return checks;
}

}  // namespace hexglass::qnn
