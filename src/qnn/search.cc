#include "qnn/search.h"

#include "base/os.h"
#include "qnn/library.h"

namespace hexglass::qnn {

std::vector<std::filesystem::path> library_folders(const std::vector<std::filesystem::path>& package_folders) {
  std::vector<std::filesystem::path> folders;
  if (const std::optional<std::string> sdk = os::environment("QNN_SDK_ROOT")) {
    folders.push_back(std::filesystem::path(*sdk) / "lib" /
                      (kIsSimulator ? "x86_64-linux-clang" : "aarch64-oe-linux-gcc11.2"));
  }
  for (const std::filesystem::path& packages : package_folders) folders.push_back(packages / "onnxruntime_qnn");
  return folders;
}

std::filesystem::path find_library(const std::filesystem::path& wanted,
                                   const std::vector<std::filesystem::path>& folders) {
  if (wanted.has_parent_path()) return wanted;
  std::string searched;
  for (const std::filesystem::path& folder : folders) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder / wanted, unreadable)) return folder / wanted;
    searched += fmt::format("'{}', ", folder.string());
  }
  try {
    const os::SharedLibrary loaded(wanted);
    return wanted;
  } catch (const Error& error) {
    fail(
        "{}. Searched {}and the loader's path. Install Qualcomm's libraries with `pip install onnxruntime-qnn`, or set "
        "QNN_SDK_ROOT",
        error.what(), searched);
  }
}

}  // namespace hexglass::qnn
