#include "options/startup.h"

#include "base/os.h"
#include "base/text.h"
#include "qnn/dsp.h"
#include "qnn/recorders.h"
#include "qnn/search.h"

namespace hexglass {
namespace {

using qnn::api::BackendId;

// To follow a failure of the backend. On a machine with no usable DSP, that is its cause.
std::string dsp_advice() {
  const os::DspDevice dsp = os::dsp_device();
  const bool is_fine = qnn::is_simulator() || dsp.access == os::DspDevice::Access::usable;
  return is_fine ? "" : fmt::format(" The Hexagon DSP is out of reach: {}.", dsp.finding);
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
  fail("The option 'backend_path' cannot be '{}': {}.{}", text_of(*options.backend_path), error.what(), dsp_advice());
}

// A Saver or IR library that is named as the backend goes into `options` instead.
qnn::Library main_library(Options& options, std::vector<std::filesystem::path>& folders) {
  qnn::Library library = named_library(options, folders);
  folders.insert(folders.begin(), library.path().parent_path());
  if (library.id() == BackendId::saver) options.files.saver_path = library.path();
  if (library.id() == BackendId::ir) {
    options.files.ir_path = library.path();
    options.files.dlc.is_on = true;
  }
  if (options.files.dlc.is_on && options.validates_with_ir)
    return qnn::library_of_kind(options.files.ir_path, folders, BackendId::ir, "dump_qnn_ir_dlc");
  const bool only_records = library.id() == BackendId::saver || library.id() == BackendId::ir;
  return only_records ? qnn::library_of_kind(qnn::kHtpLibraryName, folders, BackendId::htp, "backend_path") : library;
}

std::shared_ptr<const qnn::Backend> start_backend(const Log& log, Options& options, Registration& registration) {
  Sharing& sharing = registration.sharing;
  const qnn::BackendUse use;
  qnn::BackendOptions settings{requested_chip(options), options.device_id, options.op_packages,
                               qnn::library_folders(registration.package_folders)};
  const qnn::Library library = main_library(options, settings.library_folders);
  if (!qnn::is_simulator() && os::traits().has_dsp_path) qnn::lead_dsp_to(log, library.path().parent_path());
  try {
    if (!options.planner.compiler.context.shares_resources)
      return std::make_shared<qnn::Backend>(log, library, settings);
    const std::lock_guard lock(sharing.mutex);
    std::weak_ptr<const qnn::Backend>& known = sharing.backends[fmt::format(
        "{} {} {}", text_of(library.path()), settings.chip ? settings.chip->soc_model : 0, settings.device_id)];
    std::shared_ptr<const qnn::Backend> backend = options.op_packages.empty() ? known.lock() : nullptr;
    if (!backend) known = backend = std::make_shared<qnn::Backend>(log, library, settings);
    return backend;
  } catch (const qnn::CallFailed& failure) {
    const std::string target = settings.chip ? fmt::format(" for {} (option 'soc_model')", settings.chip->label()) : "";
    throw failure.explained(
        fmt::format("The backend '{}' cannot start{}.{}", printable(text_of(library.path())), target, dsp_advice()));
  }
}

}  // namespace

Startup start_up(const Log& log, Options requested, Registration& registration) {
  qnn::ContextOptions& context = requested.planner.compiler.context;
  context.shared_memory = registration.shared_memory;
  if (context.runs_on_shared_memory && !context.shared_memory) {
    log.write(qnn::is_simulator() ? Severity::info : Severity::warning,
              "The option 'enable_htp_shared_memory_allocator' does nothing here, since there is no FastRPC.");
  }
  const std::shared_ptr<const qnn::Backend> backend = with_error_fields(
      {ErrorStage::start, ErrorCause::library}, [&] { return start_backend(log, requested, registration); });
  return {backend, with_error_fields({ErrorStage::options, ErrorCause::option},
                                     [&] { return fitted_to_backend(std::move(requested), *backend); })};
}

}  // namespace hexglass
