#include "plugin/startup.h"

#include "base/os.h"
#include "base/text.h"
#include "plugin/host.h"
#include "qnn/search.h"

namespace hexglass {
namespace {

using qnn::api::BackendId;

// The site-packages folders that would hold this plugin and ONNX Runtime, were they installed from wheels.
std::vector<std::filesystem::path> package_folders() {
  const auto folder_of = [](auto* function) {
    return std::filesystem::absolute(os::module_of(reinterpret_cast<const void*>(function))).parent_path();
  };
  std::vector folders = {folder_of(package_folders).parent_path(),
                         folder_of(Ort::GetApi().CreateStatus).parent_path().parent_path()};
  if (folders[0] == folders[1]) folders.pop_back();
  return folders;
}

// To follow a failure of the backend. On a machine with no usable DSP, that is its cause.
std::string dsp_advice() {
  const std::optional<std::string> problem = qnn::kIsSimulator ? std::nullopt : os::dsp_problem();
  return problem ? " " + *problem : "";
}

qnn::Library named_library(const Options& options, const std::vector<std::filesystem::path>& folders) try {
  static const std::map<std::string, std::string> kFiles = {
      {"htp", qnn::kHtpLibraryName}, {"saver", "libQnnSaver.so"}, {"ir", "libQnnIr.so"}, {"cpu", "libQnnCpu.so"}};
  return qnn::Library(qnn::find_library(options.backend_path.value_or(kFiles.at(options.backend_type)), folders),
                      options.checks_version);
} catch (const Error& error) {
  if (!options.backend_path) {
    fail("Qualcomm's library cannot be loaded, and the option 'backend_path' is not set: {}.{}", error.what(),
         dsp_advice());
  }
  fail("The option 'backend_path' cannot be '{}': {}.{}", options.backend_path->string(), error.what(), dsp_advice());
}

qnn::Library library_of_kind(const std::filesystem::path& path, const std::vector<std::filesystem::path>& folders,
                             BackendId id, const char* option) try {
  qnn::Library library(qnn::find_library(path, folders));
  if (library.id() != id) fail("it is the backend {}", library.provider().name);
  return library;
} catch (const Error& error) {
  fail("The option '{}' needs '{}', which cannot be used: {}.", option, path.string(), error.what());
}

qnn::Library main_library(Options& options, std::vector<std::filesystem::path>& folders) {
  qnn::Library library = named_library(options, folders);
  folders.insert(folders.begin(), library.path().parent_path());
  if (library.id() == BackendId::saver) options.saver_path = library.path();
  if (library.id() == BackendId::ir) {
    options.ir_path = library.path();
    options.dlc.is_on = true;
  }
  if (options.dlc.is_on && options.validates_with_ir)
    return library_of_kind(options.ir_path, folders, BackendId::ir, "dump_qnn_ir_dlc");
  const bool only_records = library.id() == BackendId::saver || library.id() == BackendId::ir;
  return only_records ? library_of_kind(qnn::kHtpLibraryName, folders, BackendId::htp, "backend_path") : library;
}

}  // namespace

std::shared_ptr<const qnn::Backend> start_backend(const Log& log, Options& options, Sharing& sharing) {
  const qnn::BackendUse use;
  qnn::BackendOptions settings{requested_chip(options), options.device_id, options.op_packages,
                               qnn::library_folders(package_folders())};
  const qnn::Library library = main_library(options, settings.library_folders);
  // The DSP loads its half of the backend from there.
  if (!qnn::kIsSimulator) os::set_environment_unless_set("ADSP_LIBRARY_PATH", library.path().parent_path());
  try {
    if (!options.compiler.context.shares_resources) return std::make_shared<qnn::Backend>(log, library, settings);
    const std::lock_guard lock(sharing.mutex);
    std::weak_ptr<const qnn::Backend>& known = sharing.backends[fmt::format(
        "{} {} {}", library.path().string(), settings.chip ? settings.chip->soc_model : 0, settings.device_id)];
    std::shared_ptr<const qnn::Backend> backend = options.op_packages.empty() ? known.lock() : nullptr;
    if (!backend) known = backend = std::make_shared<qnn::Backend>(log, library, settings);
    return backend;
  } catch (const qnn::CallFailed& failure) {
    const std::string target = settings.chip ? fmt::format(" for {} (option 'soc_model')", settings.chip->label()) : "";
    throw failure.explained(
        fmt::format("The backend '{}' cannot start{}.{}", printable(library.path().string()), target, dsp_advice()));
  }
}

std::shared_ptr<const qnn::Backend> start_recorder(const Log& log, const qnn::Backend& main,
                                                   const std::filesystem::path& path, BackendId id,
                                                   const char* option) {
  return main.of_library(log, library_of_kind(path, main.options().library_folders, id, option));
}

}  // namespace hexglass
