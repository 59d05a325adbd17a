// The plugin's two entry points, and the factory that ONNX Runtime gets from them.
#include "base/os.h"
#include "base/parse.h"
#include "base/text.h"
#include "plugin/allocator.h"
#include "plugin/provider.h"
#include "plugin/usage.h"
#include "precompiled/compatibility.h"

namespace hexglass {
namespace {

// "QCOM" in the byte order of ACPI ids.
constexpr uint32_t kQualcommVendorId = 0x4D4F4351;

// The site-packages folders that would hold this plugin and ONNX Runtime, were they installed from wheels.
std::vector<std::filesystem::path> package_folders() {
  const auto folder_of = [](auto* function) {
    return std::filesystem::absolute(os::module_of(reinterpret_cast<const void*>(function))).parent_path();
  };
  std::vector folders = {folder_of(package_folders).parent_path(),
                         folder_of(Ort::GetApi().CreateStatus).parent_path().parent_path()};
  if (folders[0] == folders[1]) folders.pop_back();
  return folders;
}

class Factory : public OrtEpFactory {
 public:
  static Factory* create(const char* name, uint32_t host_api_version, const OrtLogger* logger) {
    auto factory = std::make_shared<Factory>(name, host_api_version, logger);
    factory->self_ = factory;
    usage().host_api_version = host_api_version;
    if (name == std::string_view("QNNExecutionProvider")) usage().has_reserved_name = true;
    return factory.get();
  }

  // Sessions that are still alive keep the factory until they end.
  void release() {
    if (qnn::backend_is_inherited()) return;
    const std::shared_ptr<Factory> last = std::move(self_);
  }

  Factory(const char* name, uint32_t host_api_version, const OrtLogger* logger)
      : OrtEpFactory{.ort_version_supported = ORT_API_VERSION},
        plugin_{{name, package_folders(), qnn::SharedMemory::find()}, host_api_version, logger} {
    GetName = [](const OrtEpFactory* self) noexcept {
      return static_cast<const Factory*>(self)->plugin_.registration.name.c_str();
    };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Hexglass"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kQualcommVendorId; };
    GetVersion = [](const OrtEpFactory*) noexcept { return HEXGLASS_VERSION; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                             OrtEpDevice** offered, size_t capacity, size_t* offered_count) noexcept {
      return guarded(Log::silent(), [&] {
        *offered_count = static_cast<Factory*>(self)->offer_devices({devices, count}, {offered, capacity});
      });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) noexcept {
      auto& factory = *static_cast<Factory*>(self);
      usage().has_served_a_session = true;
      return guarded(Log::silent(), [&] {
        *provider = new Provider({factory.self_, &factory.plugin_}, *options, *logger);
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      if (static_cast<Provider*>(provider)->is_inherited()) return;
      delete static_cast<Provider*>(provider);
      os::return_free_memory();
    };

    ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t,
                                                const char* text, OrtCompiledModelCompatibility* result) noexcept {
      return guarded(Log::silent(), [&] {
        *result = static_cast<OrtCompiledModelCompatibility>(static_cast<Factory*>(self)->judge(text));
      });
    };

    // The NPU works on memory that the CPU can reach, with no copies or streams of its own.
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* wanted, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      const auto& memory = static_cast<Factory*>(self)->plugin_.registration.shared_memory;
      return guarded(Log::silent(),
                     [&] { *allocator = wanted != nullptr && memory ? new SharedAllocator(memory) : nullptr; });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<SharedAllocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

 private:
  // ONNX Runtime discovers Qualcomm's NPU only on Windows. The simulator is offered as an NPU too.
  std::vector<const OrtHardwareDevice*> npus_among(std::span<const OrtHardwareDevice* const> devices) {
    std::vector<const OrtHardwareDevice*> npus;
    for (const OrtHardwareDevice* device : devices) {
      const Ort::ConstHardwareDevice hardware(device);
      if (hardware.Type() == OrtHardwareDeviceType_NPU && hardware.VendorId() == kQualcommVendorId)
        npus.push_back(device);
    }
    if (!npus.empty()) return npus;
    if (const os::DspDevice dsp = os::dsp_device();
        !qnn::is_simulator() && dsp.access == os::DspDevice::Access::missing) {
      host_log(*plugin_.process_logger)
          .write(Severity::warning, fmt::format("Hexglass offers no device: {}.", dsp.finding));
      return {};
    }
    if (!own_npu_) {
      Ort::KeyValuePairs metadata;
      metadata.Add("simulator", qnn::is_simulator() ? "1" : "0");
      OrtHardwareDevice* made = nullptr;
      Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(OrtHardwareDeviceType_NPU, kQualcommVendorId, 0,
                                                             "Qualcomm", metadata, &made));
      own_npu_.reset(made, Ort::GetEpApi().ReleaseHardwareDevice);
    }
    return {own_npu_.get()};
  }

  size_t offer_devices(std::span<const OrtHardwareDevice* const> devices, std::span<OrtEpDevice*> offered) {
    const std::vector<const OrtHardwareDevice*> chosen = npus_among(devices);
    const size_t count = std::min(chosen.size(), offered.size());
    for (size_t i = 0; i < count; ++i) {
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(this, chosen[i], nullptr, nullptr, &offered[i]));
      if (plugin_.registration.shared_memory)
        Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(offered[i], shared_memory_));
    }
    return count;
  }

  // The simulator stands for whichever chip a model is for.
  Compatibility judge(const char* text) try {
    const std::shared_ptr<const qnn::Backend> backend = start_up(Log::silent(), {}, plugin_.registration).backend;
    return judge_compatibility(text, backend->build_id(),
                               qnn::is_simulator() ? std::nullopt : std::optional(backend->chip()));
  } catch (const Error&) {
    // A session may yet name a library with backend_path.
    return Compatibility::unknown;
  }

  Plugin plugin_;
  Ort::MemoryInfo shared_memory_ = SharedAllocator::describe();
  std::shared_ptr<OrtHardwareDevice> own_npu_;
  std::shared_ptr<Factory> self_;
};

// Asking for an API that the host lacks makes it print a complaint. Each release has the API of its minor version.
uint32_t api_version_of(const OrtApiBase& base) {
  const std::vector<std::string> parts = split(base.GetVersionString(), '.');
  return parts.size() > 1 ? whole_number(parts[1]).value_or(ORT_API_VERSION) : ORT_API_VERSION;
}

}  // namespace
}  // namespace hexglass

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks these names up
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* name, const OrtApiBase* api_base,
                                                                       const OrtLogger* logger,
                                                                       OrtEpFactory** factories, size_t capacity,
                                                                       size_t* count) noexcept {
  const OrtApi* api = api_base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return api_base->GetApi(1)->CreateStatus(ORT_FAIL, "Hexglass needs ONNX Runtime 1.24.4 or later.");
  Ort::InitApi(api);
  return hexglass::guarded(hexglass::Log::silent(), [&] {
    *count = std::min<size_t>(capacity, 1);
    if (*count == 1) factories[0] = hexglass::Factory::create(name, hexglass::api_version_of(*api_base), logger);
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  static_cast<hexglass::Factory*>(factory)->release();
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
