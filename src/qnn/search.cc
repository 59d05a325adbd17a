#include "qnn/search.h"

#include "base/os.h"
#include "base/text.h"
#include "qnn/library.h"

namespace hexglass::qnn {
namespace {

DspCheck check_dsp_device(const std::filesystem::path& devices) {
  const os::DspDevice device = os::dsp_device(devices);
  const std::string path = device.path.string();
  if (device.access == os::DspDevice::Access::usable) return {"DSP", true, path + " may be opened"};
  if (device.access == os::DspDevice::Access::forbidden) {
    return {"DSP", false, fmt::format("this user may not open {}; join its group, {}", path, device.group)};
  }
  return {"DSP", false, fmt::format("there is no {}, and Qualcomm's ARM64 library needs a real DSP", path)};
}

DspCheck check_rpc_library() try {
  const os::SharedLibrary loaded("libcdsprpc.so");
  return {"FastRPC", true, "libcdsprpc.so loads"};
} catch (const Error& error) {
  return {"FastRPC", false, fmt::format("{}; install the system's FastRPC package", error.what())};
}

bool holds_dsp_library(const std::filesystem::path& folder) {
  std::error_code unreadable;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("libQnnHtpV") && name.ends_with("Skel.so")) return true;
  }
  return false;
}

// A session sets the variable to the backend's folder, unless it is set.
DspCheck check_dsp_path(const std::filesystem::path& backend_folder) {
  const std::string folders = os::environment_or("ADSP_LIBRARY_PATH", backend_folder.string());
  for (const std::string& folder : split(folders, ';')) {
    if (holds_dsp_library(folder)) return {"DSP's path", true, folder + " has libQnnHtpV*Skel.so"};
  }
  return {"DSP's path", false,
          fmt::format("no libQnnHtpV*Skel.so is in {}; set ADSP_LIBRARY_PATH to their folder, with ';' between folders",
                      folders)};
}

}  // namespace

std::vector<std::filesystem::path> library_folders(const std::vector<std::filesystem::path>& package_folders) {
  std::vector<std::filesystem::path> folders;
  if (const std::optional<std::string> sdk = os::environment("QNN_SDK_ROOT")) {
    folders.push_back(std::filesystem::path(*sdk) / "lib" /
                      (kIsSimulator ? "x86_64-linux-clang" : "aarch64-oe-linux-gcc11.2"));
  }
  for (const std::filesystem::path& packages : package_folders) folders.push_back(packages / "onnxruntime_qnn");
  return folders;
}

std::optional<std::filesystem::path> folder_holding(const std::filesystem::path& file,
                                                    const std::vector<std::filesystem::path>& folders) {
  for (const std::filesystem::path& folder : folders) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder / file, unreadable)) return folder;
  }
  return std::nullopt;
}

std::filesystem::path find_library(const std::filesystem::path& wanted,
                                   const std::vector<std::filesystem::path>& folders) {
  if (wanted.has_parent_path()) return wanted;
  // Published configurations of onnxruntime-genai name the backend as on Windows.
  if (wanted.extension() == ".dll") return find_library(fmt::format("lib{}.so", wanted.stem().string()), folders);
  if (const std::optional<std::filesystem::path> folder = folder_holding(wanted, folders)) return *folder / wanted;
  try {
    const os::SharedLibrary loaded(wanted);
    return wanted;
  } catch (const Error& error) {
    std::string searched;
    for (const std::filesystem::path& folder : folders) searched += fmt::format("'{}', ", folder.string());
    fail(
        "{}. Searched {}and the loader's path. Install Qualcomm's libraries with `pip install onnxruntime-qnn`, or set "
        "QNN_SDK_ROOT",
        error.what(), searched);
  }
}

std::vector<DspCheck> dsp_checks(const std::filesystem::path& backend_folder, const std::filesystem::path& devices) {
  return {check_dsp_device(devices), check_rpc_library(), check_dsp_path(backend_folder)};
}

}  // namespace hexglass::qnn
