#include "qnn/context.h"

#include <condition_variable>
#include <cstring>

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

std::vector<ContextConfig> load_configs(const ContextOptions& options, const SpillFillGroup* group) {
  std::vector<ContextConfig> configs;
  if (group != nullptr) {
    configs.push_back({ContextConfig::spill_fill_group, reinterpret_cast<uintptr_t>(group->first), group->bytes});
  }
  if (options.reused_io_limit_mb > 0) {
    configs.push_back({ContextConfig::reused_io_limit_mb, static_cast<uint64_t>(options.reused_io_limit_mb)});
  }
  return configs;
}

// The backend tells of each context through a callback, which may come from another thread, late, twice or never.
class Arrival {
 public:
  static void notify(api::Handle context, api::Handle /*graph*/, const char* /*name*/, api::LoadRequest::Notice notice,
                     void* user, api::Status status) noexcept {
    auto& self = *static_cast<Arrival*>(user);
    const std::lock_guard lock(self.mutex_);
    if (context != nullptr) self.context_ = context;
    if (status != 0) self.status_ = status;
    self.is_over_ = self.is_over_ || status != 0 || notice == api::LoadRequest::context_ready;
    self.change_.notify_all();
  }

  // A context whose last notice stays away is taken as it is.
  std::pair<api::Handle, api::Status> await(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    change_.wait_until(lock, deadline, [&] { return is_over_; });
    return {context_, status_};
  }

 private:
  std::mutex mutex_;
  std::condition_variable change_;
  api::Handle context_ = nullptr;
  api::Status status_ = 0;
  bool is_over_ = false;
};

std::vector<Owned> load_list(const Log& log, const Backend& backend, const std::vector<Bytes>& binaries,
                             api::ConfigList configs, api::Handle profile) {
  constexpr std::chrono::seconds kPatience(20);
  // Nothing says when the last notice has come, so they live as long as the backend.
  const auto kept = std::make_shared<std::deque<Arrival>>();
  backend.keep(kept);
  std::deque<Arrival>& arrivals = *kept;
  std::deque<api::LoadRequest> requests;
  std::vector<const api::LoadRequest*> list;
  for (const Bytes& binary : binaries) {
    requests.push_back(
        {1, configs, binary.view.data(), binary.view.size(), profile, Arrival::notify, &arrivals.emplace_back()});
    list.push_back(&requests.back());
  }
  list.push_back(nullptr);
  const ContextConfigs sharing(
      {{ContextConfig::share_resources}, {ContextConfig::sharing_kind, 1}, {ContextConfig::weight_sharing}});
  const Library& library = backend.library();
  library.call(log, api::kContextCreateFromList, backend.handle(), backend.device(), list.data(), sharing.list(),
               nullptr);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  std::vector<Owned> contexts;
  api::Status failure = 0;
  for (Arrival& arrival : arrivals) {
    const auto [handle, status] = arrival.await(deadline);
    if (status != 0) failure = status;
    if (status == 0 && handle != nullptr) contexts.emplace_back(library, api::kContextFree, handle);
  }
  if (failure != 0) throw library.failure(api::kContextCreateFromList.name, {failure, take_stray_lines()});
  if (contexts.size() < binaries.size())
    throw CallFailed(fmt::format("{} gave no context within {} s", api::kContextCreateFromList.name, kPatience.count()),
                     take_stray_lines());
  return contexts;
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
                 ProfileLevel level, std::shared_ptr<SpillFillGroup> group)
    : backend_(std::move(backend)), options_(std::move(options)), group_(std::move(group)) {
  const Profile profile(log, *backend_, level);
  const Profiled step{Profiled::Step::load};
  load_with_settings(log, binary, profile.handle());
  if (options_.keeps_binary) mapped_ = binary;
  loading_ = profile.finish(log, step);
  watch_for_exit();
}

Context::Context(std::shared_ptr<const Backend> backend, ContextOptions options, Owned handle, Bytes binary,
                 Profiled loading)
    : backend_(std::move(backend)),
      options_(std::move(options)),
      loading_(std::move(loading)),
      mapped_(std::move(binary)),
      handle_(std::move(handle)) {
  watch_for_exit();
}

Context::~Context() { release(); }

std::vector<std::shared_ptr<Context>> Context::load_together(const Log& log,
                                                             const std::shared_ptr<const Backend>& backend,
                                                             const ContextOptions& options,
                                                             const std::vector<Bytes>& binaries, ProfileLevel level) {
  const Profile profile(log, *backend, level);
  const Profiled step{Profiled::Step::load};
  const ContextConfigs configs(load_configs(options, nullptr), priority_unless_normal(options.priority));
  std::vector<Owned> handles = load_list(log, *backend, binaries, configs.list(), profile.handle());
  const Profiled loading = profile.finish(log, step);
  std::vector<std::shared_ptr<Context>> contexts;
  for (size_t i = 0; i < handles.size(); ++i)
    contexts.push_back(std::make_shared<Context>(backend, options, std::move(handles[i]), binaries[i], loading));
  return contexts;
}

void Context::release() {
  if (options_.shared_memory) options_.shared_memory->forget(handle());
  if (group_) {
    const std::lock_guard lock(group_->mutex);
    if (group_->first == handle()) group_->first = nullptr;
  }
  handle_ = {};
}

void Context::reload(const Log& log) {
  // It is kept, since a context that was loaded cannot be asked for its binary.
  const Bytes source = mapped_ = mapped_.owner ? mapped_ : binary(log);
  // The NPU may have no room for two.
  release();
  if (group_) {
    const std::lock_guard lock(group_->mutex);
    // The reset has ended the group's other contexts too.
    if (group_->resets == resets_) group_->first = nullptr;
    group_->resets = resets_ = std::max(group_->resets, resets_ + 1);
  }
  load_with_settings(log, source, nullptr);
  ++reloads_;
}

void Context::load_with_settings(const Log& log, const Bytes& binary, api::Handle profile) {
  const auto own = [&](api::Handle handle) { return Owned(backend_->library(), api::kContextFree, handle); };
  const auto lock = group_ ? std::unique_lock(group_->mutex) : std::unique_lock<std::mutex>();
  const std::vector<ContextConfig> customs = load_configs(options_, group_.get());
  const std::vector<api::Config> priority = priority_unless_normal(options_.priority);
  try {
    const ContextConfigs configs(customs, priority);
    handle_ = options_.shares_resources ? std::move(load_list(log, *backend_, {binary}, configs.list(), profile)[0])
                                        : own(load_mapped(log, binary, configs.list(), profile));
  } catch (const CallFailed& failure) {
    if (!is_simulator() || (customs.empty() && !options_.shares_resources)) throw;
    log_outcome(log, failure.lines(), Outcome::recovered);
    log.write(Severity::info, "The simulator refuses the settings for a device's memory, so it loads without them.");
    handle_ = own(load(log, binary, ContextConfigs({}, priority).list(), profile));
  }
  if (group_ && group_->first == nullptr) group_->first = handle();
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
      library.ask(log, api::kHasCapability, api::kLoadsWithCallback).status != 0 ||
      !backend_->system().read(log, binary).can_be_mapped) {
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
  api::Handle shared = options_.shared_memory->registered(log, backend_->library(), handle(), tensor);
  tensor.memory_type = shared != nullptr ? 1 : 0;
  if (shared != nullptr) tensor.data = shared;
}

}  // namespace hexglass::qnn
