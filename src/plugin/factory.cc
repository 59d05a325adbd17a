// The plugin's two entry points, and the factory that ONNX Runtime gets from them.
#include "plugin/provider.h"

namespace hexglass {
namespace {

// "QCOM" in the byte order of ACPI ids.
constexpr uint32_t kQualcommVendorId = 0x4D4F4351;

class Factory : public OrtEpFactory {
 public:
  static Factory* create(const char* name) {
    auto factory = std::make_shared<Factory>(name);
    factory->self_ = factory;
    return factory.get();
  }

  // Sessions that are still alive keep the factory until they end.
  void release() { const std::shared_ptr<Factory> last = std::move(self_); }

  explicit Factory(const char* name) : OrtEpFactory{.ort_version_supported = ORT_API_VERSION}, name_(name) {
    GetName = [](const OrtEpFactory* self) noexcept { return static_cast<const Factory*>(self)->name_.c_str(); };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Hexglass"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kQualcommVendorId; };
    GetVersion = [](const OrtEpFactory*) noexcept { return HEXGLASS_VERSION; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                             OrtEpDevice** offered, size_t capacity, size_t* offered_count) noexcept {
      return guarded(Log::silent(), [&] {
        *offered_count = offer_devices(*self, {devices, count}, {offered, capacity});
      });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) noexcept {
      auto& factory = *static_cast<Factory*>(self);
      return guarded(Log::silent(), [&] { *provider = new Provider(factory.self_, factory.name_, *options, *logger); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };

    // The NPU works on ordinary memory, with no allocator, copies or streams of its own.
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

 private:
  // Qualcomm's NPUs, or the CPU where ONNX Runtime knows of none.
  static size_t offer_devices(OrtEpFactory& factory, std::span<const OrtHardwareDevice* const> devices,
                              std::span<OrtEpDevice*> offered) {
    std::vector<const OrtHardwareDevice*> npus, cpus;
    for (const OrtHardwareDevice* device : devices) {
      const Ort::ConstHardwareDevice hardware(device);
      if (hardware.Type() == OrtHardwareDeviceType_NPU && hardware.VendorId() == kQualcommVendorId)
        npus.push_back(device);
      if (hardware.Type() == OrtHardwareDeviceType_CPU && cpus.empty()) cpus.push_back(device);
    }
    const std::vector<const OrtHardwareDevice*>& chosen = npus.empty() ? cpus : npus;
    const size_t count = std::min(chosen.size(), offered.size());
    for (size_t i = 0; i < count; ++i) {
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(&factory, chosen[i], nullptr, nullptr, &offered[i]));
    }
    return count;
  }

  std::string name_;
  std::shared_ptr<Factory> self_;
};

}  // namespace
}  // namespace hexglass

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks these names up
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* name, const OrtApiBase* api_base,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, size_t capacity,
                                                                       size_t* count) noexcept {
  const OrtApi* api = api_base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return api_base->GetApi(1)->CreateStatus(ORT_FAIL, "Hexglass needs ONNX Runtime 1.24.4 or later.");
  Ort::InitApi(api);
  return hexglass::guarded(hexglass::Log::silent(), [&] {
    *count = std::min<size_t>(capacity, 1);
    if (*count == 1) factories[0] = hexglass::Factory::create(name);
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  static_cast<hexglass::Factory*>(factory)->release();
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
