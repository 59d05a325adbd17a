// The calls that the simulator refuses or cannot show. While SHIM_DEVICE names a file, each is written there as one
// line, and then done as well as the simulator can. Further variables:
//   SHIM_REFUSES_VOTES      power votes fail
//   SHIM_OMITS_NOTICE       a list of binaries loads without its last notices
//   SHIM_RUN_MILLISECONDS   each run takes that much longer
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <bit>

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <span>
#include <thread>
#include <utility>

#include "base/os.h"
#include "qnn/configs.h"
#include "qnn/device_api.h"

namespace fake_device {

using namespace hexglass::qnn::api;
using Functions = std::array<void*, 72>;

inline Functions inner_functions;
inline std::map<Handle, int> context_numbers;

inline bool is_on() { return std::getenv("SHIM_DEVICE") != nullptr; }

template <typename... Args>
void record(fmt::format_string<Args...> format, Args&&... args) {
  std::ofstream(std::getenv("SHIM_DEVICE"), std::ios::app) << fmt::format(format, std::forward<Args>(args)...) << '\n';
}

template <typename... Args>
Status inner(Slot<Args...> slot, std::type_identity_t<Args>... args) {
  return reinterpret_cast<Status (*)(Args...)>(inner_functions.at(slot.index))(args...);
}

inline std::string described(ConfigList configs) {
  std::string text;
  for (; configs != nullptr && *configs != nullptr; ++configs) {
    if ((*configs)->option != 0) {
      text += fmt::format(" priority={}", (*configs)->number);
      continue;
    }
    const auto& htp = *static_cast<const HtpContextConfig*>((*configs)->custom);
    const auto leader = std::bit_cast<Handle>(htp.value);
    const int first = htp.option == HtpContextConfig::spill_fill_group ? context_numbers[leader] : 0;
    text += htp.option == HtpContextConfig::spill_fill_group
                ? fmt::format(" group={}:{}", first, htp.group_bytes)
                : fmt::format(" {}={}", static_cast<int>(htp.option), htp.value);
  }
  return text;
}

// Without the settings, since the simulator could not load a binary that shares weights.
inline Status create_context(Handle backend, Handle device, ConfigList configs, Handle* context) {
  record("create{}", described(configs));
  return inner(kContextCreate, backend, device, nullptr, context);
}

inline Status load(Handle backend, Handle device, ConfigList configs, const void* binary, uint64_t size,
                   Handle* context, Handle profile) {
  record("load{}", described(configs));
  const Status status = inner(kContextCreateFromBinary, backend, device, nullptr, binary, size, context, profile);
  context_numbers.erase(nullptr);
  context_numbers.emplace(*context, context_numbers.size() + 1);
  return status;
}

inline Status load_list(Handle backend, Handle device, const LoadRequest* const* requests, ConfigList configs,
                        Handle /*signal*/) {
  record("load list{}", described(configs));
  for (; *requests != nullptr; ++requests) {
    const LoadRequest& request = **requests;
    Handle context = nullptr;
    const Status status =
        load(backend, device, request.configs, request.binary, request.size, &context, request.profile);
    request.notify(context, nullptr, "graph", LoadRequest::graph_ready, request.user, status);
    if (std::getenv("SHIM_OMITS_NOTICE") == nullptr)
      request.notify(context, nullptr, nullptr, LoadRequest::context_ready, request.user, status);
  }
  return 0;
}

inline Status load_mapped(Handle backend, Handle device, ConfigList configs, const WeightsCallback* callback,
                          const void* binary, uint64_t size, Handle* context, Handle profile, Handle /*signal*/) {
  WeightsResponse part{};
  if (const Status status = callback->provide({size / 2, size / 4, 1}, &part, callback->user)) return status;
  const bool is_right = std::memcmp(part.data, static_cast<const char*>(binary) + size / 2, size / 4) == 0;
  record("mapped weights {}", is_right && part.descriptor >= 0 ? "right" : "wrong");
  callback->release({part.descriptor, part.data, part.size}, callback->user);
  return load(backend, device, configs, binary, size, context, profile);
}

inline Status has_capability(uint32_t key) { return key == kLoadsWithCallback ? 0 : inner(kHasCapability, key); }

inline Status configure_context(Handle context, ConfigList configs) {
  record("configure{}", described(configs));
  return inner(kContextSetConfig, context, configs);
}

inline Status vote(uint32_t id, const PowerConfig* const* configs) {
  if (std::getenv("SHIM_REFUSES_VOTES") != nullptr) return kNotSupported;
  for (; *configs != nullptr; ++configs) {
    const PowerConfig& config = **configs;
    if (config.option != PowerConfig::clocks) {
      record("{} {}", config.option == PowerConfig::rpc_latency ? "latency" : "polling", config.microseconds);
      continue;
    }
    const ClockVote& clocks = config.vote;
    record("vote {:#x}/{:#x} scales={} sleep={} mode={:#x}{}", clocks.bus.target, clocks.core.highest, clocks.scales,
           clocks.sleep_latency, clocks.power_mode, clocks.power_id == id ? "" : " for another id");
  }
  return 0;
}

inline Status power_functions(const PowerFunctions** functions) {
  static constexpr PowerFunctions kFunctions = {0,
                                                [](uint32_t device, uint32_t /*core*/, uint32_t* id) -> Status {
                                                  record("power on {}", device);
                                                  *id = 7;
                                                  return 0;
                                                },
                                                [](uint32_t /*id*/) -> Status {
                                                  if (is_on()) record("power off");
                                                  return 0;
                                                },
                                                vote};
  *functions = &kFunctions;
  return 0;
}

// As a DSP would, this reaches the memory through its descriptor.
inline Status register_memory(Handle /*context*/, const MemoryDescription* memory, uint32_t /*count*/, Handle* handle) {
  const hexglass::os::SharedLibrary rpc(hexglass::os::rpc_library_path());
  record("register {}", fmt::join(std::span(memory->dimensions, memory->rank), "x"));
  *handle = reinterpret_cast<char* (*)(int)>(rpc.symbol("fake_start_of"))(memory->buffer->descriptor) +
            memory->buffer->offset;
  return 0;
}

inline Status deregister_memory(const Handle* /*handles*/, uint32_t /*count*/) {
  record("deregister");
  return 0;
}

inline Status configure_graph(Handle /*graph*/, ConfigList configs) {
  record("configure graph {}", static_cast<int>(static_cast<const HtpGraphConfig*>((*configs)->custom)->option));
  return 0;
}

inline Status free_context(Handle context, Handle profile) {
  if (std::getenv("SHIM_RESETS") != nullptr) record("free");
  return inner(kContextFree, context, profile);
}

inline Status list_two_npus(Handle /*log*/, const PlatformInfo** platform) {
  static constexpr HtpDeviceInfo kHtp{.vtcm_mb = 8, .soc_model = 77, .arch = 73};
  static constexpr std::array kDevices = {HardwareDevice{1, 0, 0, 0, nullptr, &kHtp},
                                          HardwareDevice{1, 1, 0, 0, nullptr, &kHtp}};
  static constexpr PlatformInfo kPlatform{1, kDevices.size(), kDevices.data()};
  *platform = &kPlatform;
  return 0;
}

inline Status free_listing(Handle /*log*/, const PlatformInfo* /*platform*/) { return 0; }

inline Status create_device(Handle log, ConfigList configs, Handle* device) {
  std::vector<const Config*> others;
  for (; configs != nullptr && *configs != nullptr; ++configs) {
    if ((*configs)->option != kDevicePlatform) {
      others.push_back(*configs);
      continue;
    }
    const auto& platform = *static_cast<const PlatformInfo*>((*configs)->custom);
    for (const HardwareDevice& npu : std::span(platform.devices, platform.device_count))
      record("choose NPU {}", npu.id);
  }
  others.push_back(nullptr);
  return inner(kDeviceCreate, log, others.data(), device);
}

inline Status execute(Handle graph, const Tensor* inputs, uint32_t input_count, Tensor* outputs, uint32_t output_count,
                      Handle profile, Handle signal) {
  std::vector<Tensor> tensors(inputs, inputs + input_count);
  tensors.insert(tensors.end(), outputs, outputs + output_count);
  // A handle of registered memory is its address.
  for (Tensor& tensor : tensors) tensor.memory_type = 0;
  record("run");
  if (const char* pause = std::getenv("SHIM_RUN_MILLISECONDS"))
    std::this_thread::sleep_for(std::chrono::milliseconds(std::atoi(pause)));
  return inner(kGraphExecute, graph, tensors.data(), input_count, tensors.data() + input_count, output_count, profile,
               signal);
}

inline Status apply_adapter(Handle /*context*/, Handle /*graph*/, uint32_t section, const ContextBuffer* buffer,
                            Handle /*profile*/, Handle /*signal*/) {
  record("adapter {} {}", section, std::string_view(static_cast<const char*>(buffer->data), buffer->size));
  return 0;
}

// The package has one op, Celu, which is really Elu.
inline Status register_package(Handle /*backend*/, const char* path, const char* entry, const char* target) {
  record("package {} {} {}", path, entry, target != nullptr ? target : "-");
  return 0;
}

inline Status list_operations(Handle /*backend*/, uint32_t* count, const OperationName** names) {
  static constexpr OperationName kName = {"Fake", "Celu", "CPU"};
  *count = 1;
  *names = &kName;
  return 0;
}

template <const auto& kSlot>
Status with_package_op(Handle owner, OpConfig op) {
  if (op.package != std::string_view("Fake")) return inner(kSlot, owner, op);
  record("op {} {}", op.type, op.params[0].name);
  op.package = OpConfig().package;
  op.type = "Elu";
  return inner(kSlot, owner, op);
}

template <const auto& kSlot, auto kFake>
void replace(Functions& functions) {
  [&]<typename... Args>(Slot<Args...> slot) {
    Status (*const either)(Args...) = [](Args... args) { return is_on() ? kFake(args...) : inner(kSlot, args...); };
    functions.at(slot.index) = reinterpret_cast<void*>(either);
  }(kSlot);
}

inline void play(Functions& functions) {
  inner_functions = functions;
  replace<kContextCreate, create_context>(functions);
  replace<kContextCreateFromBinary, load>(functions);
  replace<kContextCreateFromList, load_list>(functions);
  replace<kContextCreateWithCallback, load_mapped>(functions);
  replace<kContextFree, free_context>(functions);
  replace<kGraphSetConfig, configure_graph>(functions);
  replace<kDeviceGetPlatformInfo, list_two_npus>(functions);
  replace<kDeviceFreePlatformInfo, free_listing>(functions);
  replace<kDeviceCreate, create_device>(functions);
  replace<kHasCapability, has_capability>(functions);
  replace<kContextSetConfig, configure_context>(functions);
  replace<kDeviceGetInfrastructure, power_functions>(functions);
  replace<kMemRegister, register_memory>(functions);
  replace<kMemDeregister, deregister_memory>(functions);
  replace<kGraphExecute, execute>(functions);
  replace<kContextApplySection, apply_adapter>(functions);
  replace<kBackendRegisterOpPackage, register_package>(functions);
  replace<kBackendGetOperations, list_operations>(functions);
  replace<kBackendValidateOpConfig, with_package_op<kBackendValidateOpConfig>>(functions);
  replace<kGraphAddNode, with_package_op<kGraphAddNode>>(functions);
}

}  // namespace fake_device
