#include "qnn/shared_memory.h"

#include "base/os.h"
#include "qnn/device_api.h"

namespace hexglass::qnn {

std::shared_ptr<SharedMemory> SharedMemory::find() try {
  const os::SharedLibrary library(os::rpc_library_path());
  const auto memory = std::make_shared<SharedMemory>();
  memory->allocate_ = reinterpret_cast<decltype(allocate_)>(library.symbol("rpcmem_alloc"));
  memory->free_ = reinterpret_cast<decltype(free_)>(library.symbol("rpcmem_free"));
  memory->to_descriptor_ = reinterpret_cast<decltype(to_descriptor_)>(library.symbol("rpcmem_to_fd"));
  return memory->allocate_ != nullptr && memory->free_ != nullptr && memory->to_descriptor_ != nullptr ? memory
                                                                                                       : nullptr;
} catch (const Error&) {
  return nullptr;
}

void* SharedMemory::allocate(size_t size) {
  constexpr int kSystemHeap = 25;
  constexpr uint32_t kDefaultFlags = 1;
  void* start = size > INT32_MAX ? nullptr : allocate_(kSystemHeap, kDefaultFlags, std::max(static_cast<int>(size), 1));
  const std::lock_guard lock(mutex_);
  if (start != nullptr) allocations_.emplace(static_cast<std::byte*>(start), Allocation{size});
  return start;
}

void SharedMemory::free(void* start) {
  const std::lock_guard lock(mutex_);
  if (allocations_.erase(static_cast<std::byte*>(start)) > 0) free_(start);
}

api::Handle SharedMemory::registered(const Log& log, const Library& library, api::Handle context,
                                     const api::Tensor& tensor) {
  const std::lock_guard lock(mutex_);
  const auto* data = static_cast<const std::byte*>(tensor.data);
  const auto after = allocations_.upper_bound(data);
  if (after == allocations_.begin()) return nullptr;
  auto& [start, allocation] = *std::prev(after);
  const auto offset = static_cast<uint64_t>(data - start);
  if (offset + tensor.data_size > allocation.size) return nullptr;

  auto& [known, size] = allocation.handles[{context, tensor.data}];
  if (known.get() != nullptr && size == tensor.data_size) return known.get();
  known = {};
  size = tensor.data_size;
  const api::HtpSharedBuffer buffer{1, allocation.size, descriptor_of(const_cast<std::byte*>(start)), offset};
  const api::MemoryDescription description{
      .rank = tensor.rank, .dimensions = tensor.dimensions, .data_type = tensor.data_type, .buffer = &buffer};
  api::Handle handle = nullptr;
  library.call(log, api::kMemRegister, context, &description, 1, &handle);
  known = Owned(handle, [=](const Log& quiet) { library.call(quiet, api::kMemDeregister, &handle, 1); });
  return handle;
}

void SharedMemory::forget(api::Handle context) {
  const std::lock_guard lock(mutex_);
  for (auto& entry : allocations_) {
    std::erase_if(entry.second.handles, [&](const auto& known) { return std::get<0>(known.first) == context; });
  }
}

}  // namespace hexglass::qnn
