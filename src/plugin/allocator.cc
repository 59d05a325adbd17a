#include "plugin/allocator.h"

namespace hexglass {

Ort::MemoryInfo SharedAllocator::describe() {
  // ONNX Runtime gives this name Qualcomm's PCI id, and finds an allocator by both.
  constexpr uint32_t kPciVendorId = 0x5143;
  return {"QnnHtpShared",    OrtMemoryInfoDeviceType_CPU, kPciVendorId, 0, OrtDeviceMemoryType_HOST_ACCESSIBLE, 0,
          OrtDeviceAllocator};
}

SharedAllocator::SharedAllocator(std::shared_ptr<qnn::SharedMemory> memory)
    : OrtAllocator{.version = ORT_API_VERSION}, memory_(std::move(memory)) {
  Alloc = Reserve = [](OrtAllocator* self, size_t size) noexcept {
    return static_cast<SharedAllocator*>(self)->memory_->allocate(size);
  };
  Free = [](OrtAllocator* self, void* start) noexcept { static_cast<SharedAllocator*>(self)->memory_->free(start); };
  Info = [](const OrtAllocator* self) noexcept -> const OrtMemoryInfo* {
    return static_cast<const SharedAllocator*>(self)->description_;
  };
}

}  // namespace hexglass
