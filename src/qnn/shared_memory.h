#pragma once

#include <map>
#include <mutex>

#include "qnn/library.h"

namespace hexglass::qnn {

// Memory that both the CPU and the DSP can reach, so that a run need not copy it. Any thread may use it.
class SharedMemory {
 public:
  // Null on a machine without Qualcomm's FastRPC.
  static std::shared_ptr<SharedMemory> find();

  // Null if there is not that much.
  void* allocate(size_t size);
  void free(void* start);
  int descriptor_of(void* start) const { return to_descriptor_(start); }

  // The handle under which `context` knows the tensor's data; null if that is ordinary memory.
  api::Handle registered(const Log& log, const Library& library, api::Handle context, const api::Tensor& tensor);
  // Call before the context is freed.
  void forget(api::Handle context);

 private:
  struct Allocation {
    size_t size;
    // By context and address, with the size that was registered.
    std::map<std::pair<api::Handle, const void*>, std::pair<Owned, uint32_t>> handles;
  };

  void* (*allocate_)(int heap, uint32_t flags, int size) = nullptr;
  void (*free_)(void*) = nullptr;
  int (*to_descriptor_)(void*) = nullptr;
  std::mutex mutex_;
  std::map<const std::byte*, Allocation> allocations_;
};

}  // namespace hexglass::qnn
