#include "qnn/backend.h"

#include <algorithm>
#include <set>

#include "base/os.h"
#include "base/text.h"
#include "qnn/configs.h"
#include "qnn/marshal.h"
#include "qnn/search.h"

namespace hexglass::qnn {

Backend::Backend(const Log& log, Library library, BackendOptions options)
    : library_(std::move(library)), options_(std::move(options)) {
  const std::lock_guard lock(device_mutex());
  if (is_simulator()) library_.simulate(options_.chip.value_or(default_chip()).soc_model);
  api::Handle handle = nullptr;
  library_.call(log, api::kLogCreate, receive_log_line, backend_level_for(log), &handle);
  handles_->log = Owned(library_, api::kLogFree, handle);
  library_.call(log, api::kBackendCreate, handles_->log.get(), nullptr, &handle);
  handles_->backend = Owned(library_, api::kBackendFree, handle);
  if (is_simulator() && os::traits().must_free_simulator_at_exit) Owned::free_at_exit({handles_, &handles_->backend});
  // The library loses 30 kB or more each time that it starts again after its last backend was freed. So in a process
  // that opens more than one, the second stays.
  if (is_simulator() && options_.op_packages.empty() && count_start(text_of(library_.path())) == 2)
    keep_until_fork(handles_);

  const char* build_id = nullptr;
  library_.call(log, api::kBackendGetBuildId, &build_id);
  build_id_ = build_id != nullptr ? build_id : "";

  const bool has_own_chip = !is_simulator() && library_.id() == api::BackendId::htp;
  chip_ = options_.chip ? *options_.chip : has_own_chip ? own_chip(log) : default_chip();
  device_ = create_device(log);
  watch_for_exit();
  register_packages(log);
}

std::shared_ptr<const Backend> Backend::for_chip(const Log& log, const Chip& chip) const {
  BackendOptions other = options_;
  other.chip = chip;
  return std::make_shared<Backend>(log, library_, other);
}

std::shared_ptr<const Backend> Backend::of_library(const Log& log, Library library) const {
  return std::make_shared<Backend>(log, std::move(library), BackendOptions{.chip = chip_});
}

void Backend::keep(std::shared_ptr<void> memory) const {
  const std::lock_guard lock(handles_->kept_mutex);
  handles_->kept.push_back(std::move(memory));
}

const System& Backend::system() const {
  std::call_once(has_system_, [this] {
    std::vector<std::filesystem::path> folders = options_.library_folders;
    folders.insert(folders.begin(), library_.path().parent_path());
    system_.emplace(find_library("libQnnSystem.so", folders));
    watch_for_exit();
  });
  return system_.value();
}

void Backend::register_packages(const Log& log) {
  std::set<std::pair<std::string, std::string>> registered;
  for (const OpPackage& package : options_.op_packages) {
    if (!registered.emplace(package.path, package.target).second) continue;
    const std::string path = os::narrow_path(path_of(package.path));
    try {
      library_.call(log, api::kBackendRegisterOpPackage, handle(), path.c_str(), package.entry.c_str(),
                    package.target.empty() ? nullptr : package.target.c_str());
    } catch (const CallFailed& failure) {
      throw failure.explained(
          fmt::format("The option 'op_packages' names '{}' with the entry '{}', and the backend cannot load that.",
                      printable(package.path), printable(package.entry)));
    }
  }
  for (const OpPackage& package : options_.op_packages) {
    const api::OperationName* operations = nullptr;
    uint32_t count = 0;
    library_.call(log, api::kBackendGetOperations, handle(), &count, &operations);
    for (const api::OperationName& operation : std::span(operations, count)) {
      if (operation.name != package.op_type || std::string_view(operation.package) == api::OpConfig().package) continue;
      package_ops_[package.op_type] = fmt::format("{}{}{}", operation.package, kPackageSeparator, operation.name);
    }
    if (!package_ops_.contains(package.op_type)) {
      fail("The option 'op_packages' names the op '{}', which '{}' does not have.", package.op_type, package.path);
    }
  }
}

std::shared_ptr<const api::HardwareDevice> Backend::chosen_hardware(const Log& log) const {
  const api::PlatformInfo* platform = nullptr;
  library_.call(log, api::kDeviceGetPlatformInfo, handles_->log.get(), &platform);
  const auto listing =
      std::make_shared<Owned>(nullptr, [platform, library = library_, handles = handles_](const Log& quiet) {
        library.call(quiet, api::kDeviceFreePlatformInfo, handles->log.get(), platform);
      });
  for (const api::HardwareDevice& device : std::span(platform->devices, platform->device_count)) {
    if (device.id == options_.device_id && device.htp != nullptr) return {listing, &device};
  }
  // The simulator lists one NPU, whatever chip it stands for.
  if (!is_simulator()) fail("The backend finds no NPU with the device_id {} on this machine.", options_.device_id);
  return nullptr;
}

Chip Backend::own_chip(const Log& log) const {
  const api::HtpDeviceInfo htp = *chosen_hardware(log)->htp;
  const auto soc_model = static_cast<int>(htp.soc_model);
  // A chip newer than our table is left to the validator.
  return find_chip(soc_model).value_or(
      Chip{soc_model, "", static_cast<int>(htp.arch), static_cast<int>(htp.vtcm_mb), /*has_float=*/true});
}

std::vector<api::HtpDeviceConfig> Backend::chip_configs() const {
  // A device knows its own chip.
  if (!is_simulator() && !options_.chip) return {};
  api::HtpDeviceConfig soc, arch{.option = 1};
  // The payload moved by four bytes in 2.47, and was back in its old place for 2.49 alone.
  const size_t first = library_.is_at_least(50) || (library_.is_at_least(47) && !library_.is_at_least(49)) ? 1 : 0;
  soc.numbers[first] = chip_.soc_model;
  arch.numbers[first] = options_.device_id;
  arch.numbers[first + 1] = chip_.arch;
  return options_.device_id == 0 ? std::vector{soc} : std::vector{soc, arch};
}

std::shared_ptr<const Owned> Backend::create_device(const Log& log) const {
  if (!library_.takes_htp_settings()) return std::make_shared<Owned>();
  // Another NPU than the first is chosen by a list that holds only that one.
  const bool chooses = options_.device_id != 0 && library_.id() == api::BackendId::htp;
  const std::shared_ptr<const api::HardwareDevice> hardware = chooses ? chosen_hardware(log) : nullptr;
  const api::PlatformInfo platform{.version = 1, .device_count = 1, .devices = hardware.get()};
  const std::vector<api::Config> choice(hardware ? 1 : 0, {.option = api::kDevicePlatform, .custom = &platform});
  const Configs<api::HtpDeviceConfig> configs(chip_configs(), choice);
  api::Handle handle = nullptr;
  library_.call(log, api::kDeviceCreate, handles_->log.get(), configs.list(), &handle);
  auto device = std::make_shared<const Owned>(library_, api::kDeviceFree, handle);
  newest_device() = {device, library_.path(), chip_.soc_model};
  return device;
}

Library::Reply BackendValidator::ask(const api::OpConfig& op) const {
  const std::lock_guard lock(device_mutex());
  // Another session may have created a device since the last question. One for the same chip serves as well.
  const NewestDevice& newest = newest_device();
  const std::shared_ptr<const void> alive = newest.handle.lock();
  const bool is_for_this_chip = newest.soc_model == chip().soc_model && newest.library == backend_.library().path();
  // On hardware, the session's own device serves for its chip.
  if (!is_for_this_chip || (!alive && is_simulator())) device_ = backend_.create_device(log_);
  return backend_.library().ask(log_, api::kBackendValidateOpConfig, backend_.handle(), op);
}

std::optional<std::vector<std::string>> BackendValidator::objection(const Program& program, const Op& op) const {
  OpDescription description(op, op.type_name());
  std::deque<TensorDescription> tensors;
  const auto describe_tensor = [&](TensorId id) {
    const Tensor& tensor = program.tensors[id];
    TensorDescription& described = tensors.emplace_back(fmt::format("t{}", id), tensor, api::TensorKind::inner);
    if (tensor.constant) described.attach_for_validation(*tensor.constant);
    return described.get();
  };
  const Library::Reply reply = ask(description.config(describe_tensor));
  if (api::is_system_fault(reply.status)) {
    throw backend_.library()
        .failure(api::kBackendValidateOpConfig.name, reply)
        .explained(fmt::format("The backend cannot say whether it takes {}.", op.type_name()));
  }
  log_outcome(log_, reply.lines, Outcome::answered);
  if (reply.status == 0) return std::nullopt;
  return telling_lines(reply.lines);
}

}  // namespace hexglass::qnn
