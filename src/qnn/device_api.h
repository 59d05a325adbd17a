// The part of QNN's interface that has an effect only on a device. See api.h for why it is declared here.
#pragma once

#include "qnn/api.h"

namespace hexglass::qnn::api {

struct VoltageCorners {
  uint32_t is_set = 1, lowest = 0, target = 0, highest = 0;
};

struct ClockVote {
  uint32_t power_id = 0;
  uint32_t sets_scaling = 1, scales = 0, power_mode = 0;
  uint32_t sets_sleep_latency = 1, sleep_latency = 0;
  uint32_t sets_sleep_disabled = 0, sleep_disabled = 0;
  VoltageCorners bus, core;
};
static_assert(sizeof(ClockVote) == 64 && offsetof(ClockVote, power_mode) == 12 &&
              offsetof(ClockVote, sleep_latency) == 20 && offsetof(ClockVote, bus) == 32 &&
              offsetof(ClockVote, core) == 48);

struct PowerConfig {
  enum Option : uint32_t { clocks = 1, rpc_latency = 2, rpc_polling = 3 } option;
  union {
    ClockVote vote{};
    uint32_t microseconds;
  };
};
static_assert(sizeof(PowerConfig) == 68 && offsetof(PowerConfig, vote) == 4);

struct PowerFunctions {
  uint32_t type;
  Status (*create_id)(uint32_t device, uint32_t core, uint32_t* id);
  Status (*destroy_id)(uint32_t id);
  Status (*set)(uint32_t id, const PowerConfig* const* configs);
  void* unused;
};
static_assert(sizeof(PowerFunctions) == 40 && offsetof(PowerFunctions, create_id) == 8 &&
              offsetof(PowerFunctions, set) == 24);

struct HtpSharedBuffer {
  uint32_t type = 1;
  uint64_t whole_size = 0;
  int32_t descriptor = -1;
  uint64_t offset = 0;
};
static_assert(sizeof(HtpSharedBuffer) == 32 && offsetof(HtpSharedBuffer, whole_size) == 8 &&
              offsetof(HtpSharedBuffer, descriptor) == 16 && offsetof(HtpSharedBuffer, offset) == 24);

struct MemoryDescription {
  uint32_t rank = 0;
  const uint32_t* dimensions = nullptr;
  const char* shape_config = nullptr;
  DataType data_type{};
  // The backend's own kind.
  uint32_t memory_type = 2;
  const HtpSharedBuffer* buffer = nullptr;
  void* unused = nullptr;
};
static_assert(sizeof(MemoryDescription) == 48 && offsetof(MemoryDescription, data_type) == 24 &&
              offsetof(MemoryDescription, buffer) == 32);

struct LoadRequest {
  enum Notice : uint32_t { graph_ready, context_ready };
  uint32_t version = 1;
  ConfigList configs = nullptr;
  const void* binary = nullptr;
  uint64_t size = 0;
  Handle profile = nullptr;
  void (*notify)(Handle context, Handle graph, const char* graph_name, Notice notice, void* user, Status) = nullptr;
  void* user = nullptr;
};
static_assert(sizeof(LoadRequest) == 56 && offsetof(LoadRequest, configs) == 8 && offsetof(LoadRequest, notify) == 40);

struct WeightsRequest {
  uint64_t offset, size;
  uint8_t needs_mapping;
};
struct WeightsResponse {
  int32_t descriptor;
  void* data;
  uint64_t start, size;
};
struct WeightsMemory {
  int32_t descriptor;
  void* data;
  uint64_t size;
};
struct WeightsCallback {
  // Memory that the DSP can reach.
  uint32_t type = 2;
  alignas(8) uint32_t version = 1;
  Status (*provide)(WeightsRequest, WeightsResponse*, void* user) = nullptr;
  Status (*release)(WeightsMemory, void* user) = nullptr;
  void* user = nullptr;
};
static_assert(sizeof(WeightsRequest) == 24 && sizeof(WeightsResponse) == 32 && sizeof(WeightsMemory) == 24 &&
              sizeof(WeightsCallback) == 40 && offsetof(WeightsCallback, version) == 8 &&
              offsetof(WeightsCallback, provide) == 16);
constexpr uint32_t kLoadsWithCallback = 220;

struct ContextBuffer {
  uint32_t version = 1;
  alignas(8) uint32_t memory_type = 0;
  const void* data = nullptr;
  uint64_t size = 0;
};
static_assert(sizeof(ContextBuffer) == 32 && offsetof(ContextBuffer, memory_type) == 8 &&
              offsetof(ContextBuffer, data) == 16);
constexpr uint32_t kUpdatableSection = 1;

constexpr Slot<Handle, const MemoryDescription*, uint32_t, Handle*> kMemRegister{35, "QnnMem_register"};
constexpr Slot<const Handle*, uint32_t> kMemDeregister{36, "QnnMem_deRegister"};
constexpr Slot<const PowerFunctions**> kDeviceGetInfrastructure{39, "QnnDevice_getInfrastructure"};
constexpr Slot<Handle, Handle, const LoadRequest* const*, ConfigList, Handle> kContextCreateFromList{
    56, "QnnContext_createFromBinaryListAsync"};
constexpr Slot<Handle, Handle, uint32_t, const ContextBuffer*, Handle, Handle> kContextApplySection{
    61, "QnnContext_applyBinarySection"};
constexpr Slot<Handle, Handle, ConfigList, const WeightsCallback*, const void*, uint64_t, Handle*, Handle, Handle>
    kContextCreateWithCallback{68, "QnnContext_createFromBinaryWithCallback", 32};

}  // namespace hexglass::qnn::api
