// Writes a line to the file SHIM_TRACE for each call of any provider: the call's name, and the settings that it has.
#pragma once

#include <mutex>

#include "fake_device.h"

namespace call_trace {

using namespace hexglass::qnn::api;

inline fake_device::Functions inner_functions;
inline std::map<size_t, const char*> names;

inline void note(size_t slot, const std::string& settings) {
  static auto& mutex = *new std::mutex;
  const std::lock_guard lock(mutex);
  std::ofstream(std::getenv("SHIM_TRACE"), std::ios::app)
      << (names.contains(slot) ? names.at(slot) : fmt::format("function {}", slot)) << settings << '\n';
}

// A setting of the backend's own begins with its number.
inline std::string described(ConfigList configs) {
  std::string text;
  for (; configs != nullptr && *configs != nullptr; ++configs) {
    const Config& config = **configs;
    text += config.option == 0 ? fmt::format(" htp:{}", *static_cast<const uint32_t*>(config.custom))
                               : fmt::format(" {}", config.option);
  }
  return text;
}

template <typename Other>
std::string described(const Other& /*argument*/) {
  return "";
}

template <const auto& kSlot>
void watch_known(fake_device::Functions& functions) {
  [&]<typename... Args>(Slot<Args...> slot) {
    Status (*const noting)(Args...) = [](Args... args) {
      note(kSlot.index, (described(args) + ...));
      return reinterpret_cast<Status (*)(Args...)>(inner_functions.at(kSlot.index))(args...);
    };
    names[slot.index] = slot.name;
    if (inner_functions.at(slot.index) != nullptr) functions.at(slot.index) = reinterpret_cast<void*>(noting);
  }(kSlot);
}

// For the functions that Hexglass does not declare. Their arguments are words, and words too many do no harm.
template <size_t kIndex, typename... Words>
Status note_unknown(Words... words) {
  note(kIndex, "");
  return reinterpret_cast<Status (*)(Words...)>(inner_functions.at(kIndex))(words...);
}

template <const auto&... kSlots>
void watch_all(fake_device::Functions& functions) {
  [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    ((functions[kIndices] =
          functions[kIndices] == nullptr
              ? nullptr
              : reinterpret_cast<void*>(
                    note_unknown<kIndices, Handle, Handle, Handle, Handle, Handle, Handle, Handle, Handle>)),
     ...);
  }
  (std::make_index_sequence<std::tuple_size_v<fake_device::Functions>>());
  (watch_known<kSlots>(functions), ...);
}

inline void watch(fake_device::Functions& functions) {
  inner_functions = functions;
  watch_all<kHasCapability, kBackendCreate, kBackendGetBuildId, kBackendRegisterOpPackage, kBackendGetOperations,
            kBackendValidateOpConfig, kBackendFree, kContextCreate, kContextSetConfig, kContextGetBinarySize,
            kContextGetBinary, kContextCreateFromBinary, kContextFree, kGraphCreate, kGraphSetConfig, kGraphAddNode,
            kGraphFinalize, kGraphRetrieve, kGraphExecute, kTensorCreateGraphTensor, kLogCreate, kLogFree,
            kProfileCreate, kProfileSetConfig, kProfileGetEvents, kProfileGetSubEvents, kProfileGetEventData,
            kProfileGetExtendedEventData, kProfileFree, kDeviceGetPlatformInfo, kDeviceFreePlatformInfo, kDeviceCreate,
            kDeviceFree, kErrorGetMessage, kMemRegister, kMemDeregister, kDeviceGetInfrastructure,
            kContextCreateFromList, kContextApplySection, kContextCreateWithCallback>(functions);
}

}  // namespace call_trace
