#include "qnn/context.h"

#include <array>
#include <cstring>
#include <future>

#include "qnn/configs.h"
#include "qnn/device_api.h"

namespace hexglass::qnn {
namespace {

using ContextConfig = api::HtpContextConfig;
using ContextConfigs = Configs<ContextConfig>;

std::vector<api::Config> priority_unless_normal(uint32_t priority) {
  if (priority == kNormalPriority) return {};
  return {{.option = api::kContextPriority, .number = priority}};
}

std::vector<ContextConfig> compile_configs(const ContextOptions& options) {
  std::vector<ContextConfig> configs;
  if (options.shares_weights) configs.push_back({ContextConfig::weight_sharing});
  if (options.is_prepare_only) configs.push_back({ContextConfig::prepare_only});
  if (options.extended_udma) configs.push_back({ContextConfig::extended_udma});
  if (options.splits_graphs) configs.push_back({ContextConfig::graph_splitting});
  if (options.splits_graphs && options.splitting_threads > 0) {
    configs.push_back({ContextConfig::splitting_threads, static_cast<uint64_t>(options.splitting_threads)});
  }
  return configs;
}

std::vector<ContextConfig> load_configs(const ContextOptions& options, SpillFillGroup group) {
  std::vector<ContextConfig> configs;
  if (group.bytes > 0) {
    configs.push_back({ContextConfig::spill_fill_group, reinterpret_cast<uintptr_t>(group.first), group.bytes});
  }
  if (options.reused_io_limit_mb > 0) {
    configs.push_back({ContextConfig::reused_io_limit_mb, static_cast<uint64_t>(options.reused_io_limit_mb)});
  }
  return configs;
}

}  // namespace

Context::Context(const Log& log, std::shared_ptr<const Backend> backend, ContextOptions options)
    : backend_(std::move(backend)), options_(std::move(options)) {
  const Library& library = backend_->library();
  const ContextConfigs configs(compile_configs(options_), priority_unless_normal(options_.priority));
  api::Handle handle = nullptr;
  library.call(log, api::kContextCreate, backend_->handle(), backend_->device(),
               library.takes_htp_settings() ? configs.list() : nullptr, &handle);
  handle_ = Owned(library, api::kContextFree, handle);
}

Context::Context(const Log& log, std::shared_ptr<const Backend> backend, ContextOptions options, const Bytes& binary,
                 ProfileLevel level, SpillFillGroup group)
    : backend_(std::move(backend)), options_(std::move(options)) {
  const Profile profile(log, *backend_, level);
  const Profiled step{Profiled::Step::load};
  const std::vector<ContextConfig> customs = load_configs(options_, group);
  const std::vector<api::Config> priority = priority_unless_normal(options_.priority);
  api::Handle handle = nullptr;
  try {
    const ContextConfigs configs(customs, priority);
    handle = options_.shares_resources ? load_sharing_resources(log, binary, configs.list(), profile.handle())
                                       : load_mapped(log, binary, configs.list(), profile.handle());
  } catch (const CallFailed& failure) {
    if (!kIsSimulator || (customs.empty() && !options_.shares_resources)) throw;
    log_outcome(log, failure.lines(), Outcome::recovered);
    log.write(Severity::info, "The simulator refuses the settings for a device's memory, so it loads without them.");
    handle = load(log, binary, ContextConfigs({}, priority).list(), profile.handle());
  }
  handle_ = Owned(backend_->library(), api::kContextFree, handle);
  if (options_.is_from_file) mapped_ = binary;
  loading_ = profile.finish(log, step);
  watch_for_exit();
}

Context::~Context() {
  if (options_.shared_memory) options_.shared_memory->forget(handle());
}

void Context::reload(const Log& log) {
  // It is kept, since a context that was loaded cannot be asked for its binary.
  const Bytes source = mapped_ = mapped_.owner ? mapped_ : binary(log);
  const ContextConfigs configs({}, priority_unless_normal(options_.priority));
  Owned fresh(backend_->library(), api::kContextFree, load_mapped(log, source, configs.list(), nullptr));
  if (options_.shared_memory) options_.shared_memory->forget(handle());
  handle_ = std::move(fresh);
  ++reloads_;
}

api::Handle Context::load(const Log& log, const Bytes& binary, api::ConfigList configs, api::Handle profile) {
  api::Handle handle = nullptr;
  backend_->library().call(log, api::kContextCreateFromBinary, backend_->handle(), backend_->device(), configs,
                           binary.view.data(), binary.view.size(), &handle, profile);
  return handle;
}

// The weights go from the mapped file straight to memory that the DSP reads, with no copy in the backend between.
api::Handle Context::load_mapped(const Log& log, const Bytes& binary, api::ConfigList configs, api::Handle profile) {
  const Library& library = backend_->library();
  if (!options_.maps_weights || !options_.shared_memory || !library.has(api::kContextCreateWithCallback) ||
      library.ask(log, api::kHasCapability, api::kLoadsWithCallback).status != 0) {
    return load(log, binary, configs, profile);
  }
  mapped_ = binary;
  api::WeightsCallback callback{.user = this};
  callback.provide = [](api::WeightsRequest request, api::WeightsResponse* response,
                        void* user) noexcept -> api::Status {
    const auto& self = *static_cast<Context*>(user);
    const std::span<const std::byte> whole = self.mapped_.view;
    const bool is_inside = request.offset <= whole.size() && request.size <= whole.size() - request.offset;
    void* data = is_inside ? self.options_.shared_memory->allocate(request.size) : nullptr;
    if (data == nullptr) return api::kNotSupported;
    std::memcpy(data, whole.data() + request.offset, request.size);
    *response = {self.options_.shared_memory->descriptor_of(data), data, 0, request.size};
    return 0;
  };
  callback.release = [](api::WeightsMemory memory, void* user) noexcept -> api::Status {
    static_cast<Context*>(user)->options_.shared_memory->free(memory.data);
    return 0;
  };
  api::Handle handle = nullptr;
  const Library::Reply reply =
      library.ask(log, api::kContextCreateWithCallback, backend_->handle(), backend_->device(), configs, &callback,
                  binary.view.data(), binary.view.size(), &handle, profile, nullptr);
  log_outcome(log, reply.lines, reply.status == 0 ? Outcome::succeeded : Outcome::recovered);
  return reply.status == 0 ? handle : load(log, binary, configs, profile);
}

api::Handle Context::load_sharing_resources(const Log& log, const Bytes& binary, api::ConfigList configs,
                                            api::Handle profile) {
  using Result = std::promise<std::pair<api::Handle, api::Status>>;
  Result result;
  const auto notify = [](api::Handle context, api::Handle, const char*, api::LoadRequest::Notice notice, void* user,
                         api::Status status) noexcept {
    if (notice == api::LoadRequest::context_ready) static_cast<Result*>(user)->set_value({context, status});
  };
  const api::LoadRequest request{1, configs, binary.view.data(), binary.view.size(), profile, notify, &result};
  const std::array<const api::LoadRequest*, 2> requests = {&request};
  const ContextConfigs sharing(
      {{ContextConfig::share_resources}, {ContextConfig::sharing_kind, 1}, {ContextConfig::weight_sharing}});
  const Library& library = backend_->library();
  library.call(log, api::kContextCreateFromList, backend_->handle(), backend_->device(), requests.data(),
               sharing.list(), nullptr);
  const auto [handle, status] = result.get_future().get();
  if (status != 0) throw library.failure(api::kContextCreateFromList.name, {status, take_stray_lines()});
  return handle;
}

Bytes Context::binary(const Log& log) const {
  uint64_t size = 0;
  backend_->library().call(log, api::kContextGetBinarySize, handle(), &size);
  std::string content(size, '\0');
  backend_->library().call(log, api::kContextGetBinary, handle(), content.data(), content.size(), &size);
  content.resize(size);
  return Bytes::of(std::move(content));
}

void Context::add_to_archive(const Log& log, const Owned& archive) const {
  backend_->library().call(log, api::kContextAddToDlc, handle(), archive.get());
}

void Context::set_priority(const Log& log, uint32_t priority) {
  const std::lock_guard lock(run_mutex_);
  options_.priority = priority;
  backend_->library().call(log, api::kContextSetConfig, handle(),
                           ContextConfigs({}, {{.option = api::kContextPriority, .number = priority}}).list());
}

void Context::share_if_possible(const Log& log, api::Tensor& tensor) const {
  const bool is_wanted = options_.runs_on_shared_memory && options_.shared_memory;
  api::Handle shared =
      is_wanted ? options_.shared_memory->registered(log, backend_->library(), handle(), tensor) : nullptr;
  tensor.memory_type = shared != nullptr ? 1 : 0;
  if (shared != nullptr) tensor.data = shared;
}

}  // namespace hexglass::qnn
