#include "qnn/search.h"

#include "base/error.h"
#include "base/os.h"
#include "base/text.h"

namespace hexglass::qnn {
namespace {

// "QnnHtp.dll" or "libQnnHtp.so", as this system spells it. Published configurations name one or the other.
std::filesystem::path native_name(const std::filesystem::path& file) {
  const os::Traits& system = os::traits();
  const std::string extension = lower_case(text_of(file.extension())), stem = text_of(file.stem());
  if (extension == system.library_extension || (extension != ".dll" && extension != ".so")) return file;
  const std::string name = stem.starts_with("lib") ? stem.substr(3) : stem;
  return path_of(fmt::format("{}{}{}", system.library_prefix, name, system.library_extension));
}

}  // namespace

std::vector<std::filesystem::path> library_folders(const std::vector<std::filesystem::path>& package_folders) {
  std::vector<std::filesystem::path> folders;
  if (const std::optional<std::string> sdk = os::environment("QNN_SDK_ROOT"))
    folders.push_back(path_of(*sdk) / "lib" / os::traits().sdk_folder);
  for (const std::filesystem::path& packages : package_folders) {
    folders.push_back(packages / "onnxruntime_qnn");
    if (!os::traits().wheel_folder.empty()) folders.back() /= os::traits().wheel_folder;
  }
  return folders;
}

std::optional<std::filesystem::path> folder_holding(const std::filesystem::path& file,
                                                    const std::vector<std::filesystem::path>& folders) {
  for (const std::filesystem::path& folder : folders) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder / native_name(file), unreadable)) return folder;
  }
  return std::nullopt;
}

std::filesystem::path find_library(const std::filesystem::path& wanted,
                                   const std::vector<std::filesystem::path>& folders) {
  if (wanted.has_parent_path()) return wanted;
  std::filesystem::path file = native_name(wanted);
  if (const std::optional<std::filesystem::path> folder = folder_holding(file, folders)) return *folder / file;
  try {
    const os::SharedLibrary loaded(file);
    return file;
  } catch (const Error& error) {
    std::string searched;
    for (const std::filesystem::path& folder : folders) searched += fmt::format("'{}', ", text_of(folder));
    fail(
        "{}. Searched {}and the loader's path. Install Qualcomm's libraries with `pip install onnxruntime-qnn`, or set "
        "QNN_SDK_ROOT",
        error.what(), searched);
  }
}

}  // namespace hexglass::qnn
