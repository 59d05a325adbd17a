#pragma once

#include "base/os.h"
#include "qnn/profile.h"
#include "qnn/shared_memory.h"

namespace hexglass::qnn {

constexpr uint32_t kLowPriority = 0, kNormalPriority = 100;

struct ContextOptions {
  uint32_t priority = kNormalPriority;
  // Null where the machine has none.
  std::shared_ptr<SharedMemory> shared_memory;
  bool runs_on_shared_memory = false;

  // For compiling.
  bool shares_weights = false;
  bool is_prepare_only = false;
  bool extended_udma = false;
  bool splits_graphs = false;
  int splitting_threads = 0;

  // For loading.
  int reused_io_limit_mb = 0;
  bool shares_resources = false;
  bool maps_weights = os::traits().maps_weights;
  // For a reset of the NPU. That of a file costs no memory.
  bool keeps_binary = false;
};

// Contexts that are loaded into one of these share a buffer for the tensors that outgrow on-chip memory.
struct SpillFillGroup {
  explicit SpillFillGroup(uint64_t bytes) : bytes(bytes) {}

  const uint64_t bytes;
  std::mutex mutex;
  // Null until a context is loaded, and again after a reset.
  api::Handle first = nullptr;
  int resets = 0;
};

// Holds graphs, and their weights.
class Context {
 public:
  Context(const Log& log, std::shared_ptr<const Backend> backend, ContextOptions options);
  // Loads a binary. The simulator refuses the settings that need a device, and then gets it without them.
  Context(const Log& log, std::shared_ptr<const Backend> backend, ContextOptions options, const Bytes& binary,
          ProfileLevel level, std::shared_ptr<SpillFillGroup> group = nullptr);
  // Takes over a context that was loaded from `binary`.
  Context(std::shared_ptr<const Backend> backend, ContextOptions options, Owned handle, Bytes binary, Profiled loading);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Loads binaries in one call, which lets them share the NPU's resources.
  static std::vector<std::shared_ptr<Context>> load_together(const Log& log,
                                                             const std::shared_ptr<const Backend>& backend,
                                                             const ContextOptions& options,
                                                             const std::vector<Bytes>& binaries, ProfileLevel level);

  const Backend& backend() const { return *backend_; }
  // Null after a reload that failed.
  api::Handle handle() const { return handle_.get(); }
  // Of a context that was loaded.
  const std::optional<Profiled>& loading() const { return loading_; }
  // Runs in one context take turns.
  std::mutex& run_mutex() { return run_mutex_; }

  // Replaces the handle after a reset of the NPU; its graphs must be retrieved again. Hold the run mutex.
  void reload(const Log& log);
  int reloads() const { return reloads_; }

  // Every graph must be finalized.
  Bytes binary(const Log& log) const;
  void add_to_archive(const Log& log, const Owned& archive) const;
  void set_priority(const Log& log, uint32_t priority);
  bool runs_on_shared_memory() const { return options_.runs_on_shared_memory && options_.shared_memory; }
  // Lets the backend use the tensor's data in place, if it is in shared memory.
  void share_if_possible(const Log& log, api::Tensor& tensor) const;

 private:
  api::Handle load(const Log& log, const Bytes& binary, api::ConfigList configs, api::Handle profile);
  api::Handle load_mapped(const Log& log, const Bytes& binary, api::ConfigList configs, api::Handle profile);
  void load_with_settings(const Log& log, const Bytes& binary, api::Handle profile);
  void release();

  std::shared_ptr<const Backend> backend_;
  ContextOptions options_;
  std::optional<Profiled> loading_;
  int reloads_ = 0;
  std::shared_ptr<SpillFillGroup> group_;
  // Of the group, when this joined it.
  int resets_ = 0;
  // Kept only if the backend may ask for parts of it, if the options say so, or after a reload.
  Bytes mapped_;
  std::mutex run_mutex_;
  Owned handle_;
};

}  // namespace hexglass::qnn
