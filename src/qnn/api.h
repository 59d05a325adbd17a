// The part of QNN's C interface that Hexglass uses. Qualcomm's headers may not be redistributed, so it is declared here
// from its binary layout, which is the same on x86-64 and ARM64 Linux.
#pragma once

#include <cstdarg>
#include <cstddef>
#include <cstdint>

namespace hexglass::qnn::api {

// Zero is success; the low 16 bits are the code.
using Status = uint64_t;
using Handle = void*;

constexpr uint32_t kUnset = 0x7FFFFFFF;
constexpr int kNotSupported = 1000;

enum class BackendId : uint32_t { saver = 2, cpu = 3, htp = 6, ir = 9 };

struct Version {
  uint32_t major, minor, patch;
};
static_assert(sizeof(Version) == 12);

// The function table follows directly.
struct Provider {
  BackendId backend_id;
  const char* name;
  Version core_version;
  Version backend_version;
};
static_assert(sizeof(Provider) == 40 && offsetof(Provider, name) == 8 && offsetof(Provider, core_version) == 16 &&
              offsetof(Provider, backend_version) == 28);

using GetProviders = Status(const Provider*** providers, uint32_t* count);

enum class DataType : uint32_t {
  int32 = 0x0032,
  int64 = 0x0064,
  int8 = 0x0008,
  int16 = 0x0016,
  uint8 = 0x0108,
  uint16 = 0x0116,
  uint64 = 0x0164,
  uint32 = 0x0132,
  float16 = 0x0216,
  bfloat16 = 0x0226,
  float32 = 0x0232,
  signed_fixed_8 = 0x0308,
  signed_fixed_16 = 0x0316,
  signed_fixed_32 = 0x0332,
  unsigned_fixed_8 = 0x0408,
  unsigned_fixed_16 = 0x0416,
  bool8 = 0x0508,
};

enum class TensorKind : uint32_t { input = 0, output = 1, inner = 3, constant = 4 };

// real = (stored + offset) * scale
struct ScaleOffset {
  float scale;
  int32_t offset;
};
static_assert(sizeof(ScaleOffset) == 8 && offsetof(ScaleOffset, offset) == 4);

struct PerAxis {
  int32_t axis;
  uint32_t count;
  const ScaleOffset* pairs;
};
static_assert(sizeof(PerAxis) == 16 && offsetof(PerAxis, count) == 4 && offsetof(PerAxis, pairs) == 8);

struct NarrowPerAxis {
  uint32_t bits;
  int32_t axis;
  uint32_t count;
  const float* scales;
  const int32_t* offsets;
};
static_assert(sizeof(NarrowPerAxis) == 32 && offsetof(NarrowPerAxis, axis) == 4 &&
              offsetof(NarrowPerAxis, count) == 8 && offsetof(NarrowPerAxis, scales) == 16 &&
              offsetof(NarrowPerAxis, offsets) == 24);

// For symmetric weights of 4 bits.
struct NibbleBlocks {
  const uint32_t* block;
  const ScaleOffset* pairs;
};
static_assert(sizeof(NibbleBlocks) == 16 && offsetof(NibbleBlocks, pairs) == 8);

// Its offsets are the bits of floats.
struct PerBlock {
  uint32_t bits;
  const uint32_t* block;
  const ScaleOffset* pairs;
};
static_assert(sizeof(PerBlock) == 24 && offsetof(PerBlock, block) == 8 && offsetof(PerBlock, pairs) == 16);

struct Encoding {
  uint32_t is_defined = kUnset;
  enum Kind : uint32_t {
    of_tensor = 0,
    of_axis = 1,
    narrow_of_axis = 3,
    of_nibble_blocks = 4,
    of_blocks = 11,
    none = kUnset
  } kind = none;
  union {
    NarrowPerAxis narrow_per_axis{};
    ScaleOffset per_tensor;
    PerAxis per_axis;
    NibbleBlocks nibble_blocks;
    PerBlock per_block;
  };
};
static_assert(sizeof(Encoding) == 40 && offsetof(Encoding, kind) == 4 && offsetof(Encoding, per_tensor) == 8);

struct Tensor {
  uint32_t version = 1;
  alignas(8) uint32_t id = 0;
  const char* name = nullptr;
  TensorKind kind = TensorKind::inner;
  uint32_t data_format = 0;
  DataType data_type{};
  Encoding encoding;
  uint32_t rank = 0;
  const uint32_t* dimensions = nullptr;
  // With 1, `data` is a handle of registered memory.
  uint32_t memory_type = 0;
  const void* data = nullptr;
  uint32_t data_size = 0;
  // From version 2 on.
  const uint8_t* dynamic_dimensions = nullptr;
  uint64_t unused[2] = {};
};
static_assert(sizeof(Tensor) == 144 && offsetof(Tensor, id) == 8 && offsetof(Tensor, name) == 16 &&
              offsetof(Tensor, kind) == 24 && offsetof(Tensor, data_format) == 28 &&
              offsetof(Tensor, data_type) == 32 && offsetof(Tensor, encoding) == 40 && offsetof(Tensor, rank) == 80 &&
              offsetof(Tensor, dimensions) == 88 && offsetof(Tensor, memory_type) == 96 &&
              offsetof(Tensor, data) == 104 && offsetof(Tensor, data_size) == 112 &&
              offsetof(Tensor, dynamic_dimensions) == 120);

struct Scalar {
  DataType data_type;
  // The value, in the low bytes.
  uint64_t bits;
};
static_assert(sizeof(Scalar) == 16 && offsetof(Scalar, bits) == 8);

struct Param {
  uint32_t is_tensor = 0;
  const char* name = nullptr;
  union {
    Tensor tensor{};
    Scalar scalar;
  };
};
static_assert(sizeof(Param) == 160 && offsetof(Param, name) == 8 && offsetof(Param, tensor) == 16 &&
              offsetof(Param, scalar) == 16);

struct OpConfig {
  uint32_t version = 1;
  const char* name = nullptr;
  const char* package = "qti.aisw";
  const char* type = nullptr;
  uint32_t param_count = 0;
  Param* params = nullptr;
  uint32_t input_count = 0;
  Tensor* inputs = nullptr;
  uint32_t output_count = 0;
  Tensor* outputs = nullptr;
};
static_assert(sizeof(OpConfig) == 80 && offsetof(OpConfig, name) == 8 && offsetof(OpConfig, package) == 16 &&
              offsetof(OpConfig, type) == 24 && offsetof(OpConfig, param_count) == 32 &&
              offsetof(OpConfig, params) == 40 && offsetof(OpConfig, input_count) == 48 &&
              offsetof(OpConfig, inputs) == 56 && offsetof(OpConfig, output_count) == 64 &&
              offsetof(OpConfig, outputs) == 72);

struct Config;
// Null-terminated; see configs.h.
using ConfigList = const Config* const*;

struct HtpDeviceInfo {
  uint32_t device_type;
  uint64_t vtcm_mb;
  uint32_t soc_model;
  bool signed_pd, dlbc;
  uint32_t arch;
};
static_assert(sizeof(HtpDeviceInfo) == 32 && offsetof(HtpDeviceInfo, vtcm_mb) == 8 &&
              offsetof(HtpDeviceInfo, soc_model) == 16 && offsetof(HtpDeviceInfo, arch) == 24);

struct HardwareDevice {
  uint32_t version;
  alignas(8) uint32_t id;
  uint32_t type, core_count;
  const void* cores;
  const HtpDeviceInfo* htp;
};
static_assert(sizeof(HardwareDevice) == 40 && offsetof(HardwareDevice, id) == 8 && offsetof(HardwareDevice, htp) == 32);

struct PlatformInfo {
  uint32_t version;
  alignas(8) uint32_t device_count;
  const HardwareDevice* devices;
};
static_assert(sizeof(PlatformInfo) == 24 && offsetof(PlatformInfo, device_count) == 8 &&
              offsetof(PlatformInfo, devices) == 16);

struct EventData {
  uint32_t type, unit;
  uint64_t value;
  const char* identifier;
};
static_assert(sizeof(EventData) == 24 && offsetof(EventData, value) == 8 && offsetof(EventData, identifier) == 16);

// For the events whose value is an object, such as a trace.
struct ExtendedEventData {
  uint32_t version = 1;
  alignas(8) uint32_t type = 0;
  uint32_t unit = 0;
  const void* object = nullptr;
  uint64_t object_size = 0;
  const char* file_name = nullptr;
  uint64_t timestamp = 0;
  const char* identifier = nullptr;
};
static_assert(sizeof(ExtendedEventData) == 56 && offsetof(ExtendedEventData, type) == 8 &&
              offsetof(ExtendedEventData, object) == 16 && offsetof(ExtendedEventData, file_name) == 32 &&
              offsetof(ExtendedEventData, identifier) == 48);
constexpr uint32_t kObjectUnit = 5;

struct OperationName {
  const char *package, *name, *target;
};
static_assert(sizeof(OperationName) == 24);

constexpr int kNpuWasReset = 1007;
// These say nothing about an op or a graph, and may pass.
constexpr bool is_system_fault(Status status) {
  const Status code = status & 0xFFFF;
  return code == 1003 || code == kNpuWasReset || code == 1011;
}

enum LogLevel : uint32_t { kLogError = 1, kLogWarn, kLogInfo, kLogVerbose, kLogDebug };
using LogCallback = void(const char* format, uint32_t level, uint64_t timestamp, va_list arguments);

// An entry of the function table, under the name that Qualcomm's documents use.
template <typename... Args>
struct Slot {
  int index;
  const char* name;
  // The table of a library with an older minor version ends before this slot.
  uint32_t since_minor = 0;
};

constexpr Slot<uint32_t> kHasCapability{0, "QnnProperty_hasCapability"};
constexpr Slot<Handle, ConfigList, Handle*> kBackendCreate{1, "QnnBackend_create"};
constexpr Slot<const char**> kBackendGetBuildId{4, "QnnBackend_getBuildId"};
constexpr Slot<Handle, const char*, const char*, const char*> kBackendRegisterOpPackage{5,
                                                                                        "QnnBackend_registerOpPackage"};
constexpr Slot<Handle, uint32_t*, const OperationName**> kBackendGetOperations{6, "QnnBackend_getSupportedOperations"};
constexpr Slot<Handle, OpConfig> kBackendValidateOpConfig{7, "QnnBackend_validateOpConfig"};
constexpr Slot<Handle> kBackendFree{8, "QnnBackend_free"};
constexpr Slot<Handle, Handle, ConfigList, Handle*> kContextCreate{9, "QnnContext_create"};
constexpr Slot<Handle, ConfigList> kContextSetConfig{10, "QnnContext_setConfig"};
constexpr Slot<Handle, uint64_t*> kContextGetBinarySize{11, "QnnContext_getBinarySize"};
constexpr Slot<Handle, void*, uint64_t, uint64_t*> kContextGetBinary{12, "QnnContext_getBinary"};
constexpr Slot<Handle, Handle, ConfigList, const void*, uint64_t, Handle*, Handle> kContextCreateFromBinary{
    13, "QnnContext_createFromBinary"};
constexpr Slot<Handle, Handle> kContextFree{14, "QnnContext_free"};
constexpr Slot<Handle, const char*, ConfigList, Handle*> kGraphCreate{15, "QnnGraph_create"};
constexpr Slot<Handle, ConfigList> kGraphSetConfig{17, "QnnGraph_setConfig"};
constexpr Slot<Handle, OpConfig> kGraphAddNode{18, "QnnGraph_addNode"};
constexpr Slot<Handle, Handle, Handle> kGraphFinalize{19, "QnnGraph_finalize"};
constexpr Slot<Handle, const char*, Handle*> kGraphRetrieve{20, "QnnGraph_retrieve"};
constexpr Slot<Handle, const Tensor*, uint32_t, Tensor*, uint32_t, Handle, Handle> kGraphExecute{21,
                                                                                                 "QnnGraph_execute"};
constexpr Slot<Handle, Tensor*> kTensorCreateGraphTensor{24, "QnnTensor_createGraphTensor"};
constexpr Slot<LogCallback*, uint32_t, Handle*> kLogCreate{25, "QnnLog_create"};
constexpr Slot<Handle> kLogFree{27, "QnnLog_free"};
constexpr Slot<Handle, uint32_t, Handle*> kProfileCreate{28, "QnnProfile_create"};
constexpr Slot<Handle, ConfigList> kProfileSetConfig{29, "QnnProfile_setConfig"};
constexpr Slot<Handle, const uint64_t**, uint32_t*> kProfileGetEvents{30, "QnnProfile_getEvents"};
constexpr Slot<uint64_t, const uint64_t**, uint32_t*> kProfileGetSubEvents{31, "QnnProfile_getSubEvents"};
constexpr Slot<uint64_t, EventData*> kProfileGetEventData{32, "QnnProfile_getEventData"};
constexpr Slot<uint64_t, ExtendedEventData*> kProfileGetExtendedEventData{33, "QnnProfile_getExtendedEventData"};
constexpr Slot<Handle> kProfileFree{34, "QnnProfile_free"};
constexpr Slot<Handle, const PlatformInfo**> kDeviceGetPlatformInfo{37, "QnnDevice_getPlatformInfo"};
constexpr Slot<Handle, const PlatformInfo*> kDeviceFreePlatformInfo{38, "QnnDevice_freePlatformInfo"};
constexpr Slot<Handle, ConfigList, Handle*> kDeviceCreate{40, "QnnDevice_create"};
constexpr Slot<Handle> kDeviceFree{43, "QnnDevice_free"};
constexpr Slot<Status, const char**> kErrorGetMessage{48, "QnnError_getMessage"};
constexpr Slot<Handle, Handle> kContextAddToDlc{71, "QnnContext_addToDlc", 37};

// The functions that follow a provider, and the minor version of their interface.
struct Table {
  const void* functions = nullptr;
  uint32_t minor = 0;
};

inline Table table_of(const Provider& provider) { return {&provider + 1, provider.core_version.minor}; }

// Null if the library lacks the slot or leaves it empty.
template <typename... Args>
auto function_at(Table table, Slot<Args...> slot) {
  using Function = Status (*)(Args...);
  return table.minor < slot.since_minor ? nullptr : static_cast<const Function*>(table.functions)[slot.index];
}

}  // namespace hexglass::qnn::api
