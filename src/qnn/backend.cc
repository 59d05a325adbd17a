#include "qnn/backend.h"

#include "qnn/marshal.h"

namespace hexglass::qnn {

Backend::Backend(const Log& log, Library library, std::optional<Chip> chip) : library_(std::move(library)) {
  const std::lock_guard lock(device_mutex());
  api::Handle handle = nullptr;
  library_.call(log, api::kLogCreate, receive_log_line, backend_level_for(log), &handle);
  log_ = Owned(library_, api::kLogFree, handle);
  library_.call(log, api::kBackendCreate, log_.get(), nullptr, &handle);
  backend_ = Owned(library_, api::kBackendFree, handle);

  const char* build_id = nullptr;
  library_.call(log, api::kBackendGetBuildId, &build_id);
  build_id_ = build_id != nullptr ? build_id : "";

  chip_ = chip ? *chip : kIsSimulator ? default_chip() : own_chip(log);
  device_ = create_device(log);
  watch_for_exit();
}

Chip Backend::own_chip(const Log& log) const {
  const api::PlatformInfo* platform = nullptr;
  library_.call(log, api::kDeviceGetPlatformInfo, log_.get(), &platform);
  std::optional<Chip> chip;
  if (platform->device_count > 0 && platform->devices[0].htp != nullptr) {
    const api::HtpDeviceInfo& htp = *platform->devices[0].htp;
    const auto soc_model = static_cast<int>(htp.soc_model);
    // A chip newer than our table is left to the validator.
    chip = find_chip(soc_model).value_or(
        Chip{soc_model, "", static_cast<int>(htp.arch), static_cast<int>(htp.vtcm_mb), /*has_float=*/true});
  }
  library_.call(log, api::kDeviceFreePlatformInfo, log_.get(), platform);
  if (!chip) fail("the backend finds no NPU on this machine");
  return *chip;
}

Owned Backend::create_device(const Log& log) const {
  api::HtpSocConfig soc;
  const bool is_old = library_.provider().backend_version.minor < 47 && library_.provider().backend_version.major <= 5;
  (is_old ? soc.soc_model_before_5_47 : soc.soc_model) = chip_.soc_model;
  const CustomConfigs<api::HtpSocConfig> configs({soc});
  api::Handle handle = nullptr;
  library_.call(log, api::kDeviceCreate, log_.get(), configs.list(), &handle);
  return {library_, api::kDeviceFree, handle};
}

Validator::Validator(const Log& log, const Backend& backend)
    : log_(log), backend_(backend), lock_(device_mutex()), newest_device_(backend.create_device(log)) {}

std::optional<std::vector<std::string>> Validator::objection(const Program& program, const Op& op) const {
  OpDescription description(op, op.type);
  std::deque<TensorDescription> tensors;
  const auto describe_tensor = [&](TensorId id) {
    const Tensor& tensor = program.tensors[id];
    TensorDescription& described = tensors.emplace_back(fmt::format("t{}", id), tensor, api::TensorKind::inner);
    if (tensor.constant) described.attach_for_validation(*tensor.constant);
    return described.get();
  };
  const Library::Reply reply = backend_.library().ask(log_, api::kBackendValidateOpConfig, backend_.handle(),
                                                      description.config(describe_tensor));
  log_outcome(log_, reply.lines, Outcome::answered);
  if (reply.status == 0) return std::nullopt;
  return telling_lines(reply.lines);
}

}  // namespace hexglass::qnn
