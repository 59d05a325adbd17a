// The interface of libQnnSystem.so, which reads context binaries. See api.h for why it is declared here.
#pragma once

#include "qnn/api.h"

namespace hexglass::qnn::api {

// The function table follows directly.
struct SystemProvider {
  uint32_t backend_id;
  const char* name;
  Version version;
};
static_assert(sizeof(SystemProvider) == 32 && offsetof(SystemProvider, version) == 16);

struct HtpGraphBlob {
  uint32_t version;
  uint64_t spill_fill_bytes;
  // In MiB or in bytes, depending on the release.
  uint32_t vtcm;
  uint32_t optimization_level;
  uint64_t unused[2];
};
static_assert(sizeof(HtpGraphBlob) == 40 && offsetof(HtpGraphBlob, spill_fill_bytes) == 8 &&
              offsetof(HtpGraphBlob, vtcm) == 16 && offsetof(HtpGraphBlob, optimization_level) == 20);

struct GraphInfo {
  uint32_t version;
  const char* name;
  uint32_t input_count;
  const Tensor* inputs;
  uint32_t output_count;
  const Tensor* outputs;
  uint64_t updateable_tensors[2];
  // From version 3 on.
  uint32_t blob_size;
  const HtpGraphBlob* blob;
  uint64_t unused;
};
static_assert(sizeof(GraphInfo) == 88 && offsetof(GraphInfo, name) == 8 && offsetof(GraphInfo, input_count) == 16 &&
              offsetof(GraphInfo, inputs) == 24 && offsetof(GraphInfo, output_count) == 32 &&
              offsetof(GraphInfo, outputs) == 40 && offsetof(GraphInfo, blob_size) == 64 &&
              offsetof(GraphInfo, blob) == 72);

struct HtpContextBlob {
  uint32_t version, arch;
};
static_assert(sizeof(HtpContextBlob) == 8 && offsetof(HtpContextBlob, arch) == 4);

struct BinaryInfo {
  // Versions 1 and 2.
  struct Old {
    uint64_t unused[8];
    uint32_t graph_count;
    const GraphInfo* graphs;
  };
  struct New {
    Version blob_version;
    uint64_t unused[3];
    uint32_t graph_count;
    const GraphInfo* graphs;
    const void* platform;
    uint32_t blob_size;
    const HtpContextBlob* blob;
    uint32_t soc_model;
  };

  uint32_t version;
  alignas(8) uint32_t backend_id;
  const char* build_id;
  Version core_version, backend_version;
  const char* soc_version;
  union {
    Old before_3;
    New since_3;
  };
};
static_assert(sizeof(BinaryInfo) == 144 && offsetof(BinaryInfo, backend_id) == 8 &&
              offsetof(BinaryInfo, build_id) == 16 && offsetof(BinaryInfo, core_version) == 24 &&
              offsetof(BinaryInfo, backend_version) == 36 && offsetof(BinaryInfo, before_3.graph_count) == 120 &&
              offsetof(BinaryInfo, before_3.graphs) == 128 && offsetof(BinaryInfo, since_3.graph_count) == 96 &&
              offsetof(BinaryInfo, since_3.graphs) == 104 && offsetof(BinaryInfo, since_3.blob_size) == 120 &&
              offsetof(BinaryInfo, since_3.blob) == 128 && offsetof(BinaryInfo, since_3.soc_model) == 136);

struct ProfileFile {
  uint32_t type = 1;
  const char *name = nullptr, *folder = nullptr;
};
struct ProfileHeader {
  uint32_t type = 1;
  const char *application = nullptr, *application_version = nullptr, *backend_version = nullptr;
};
struct ProfileEvent {
  uint32_t is_extended = 0;
  union {
    ExtendedEventData extended{};
    EventData plain;
  };
  const ProfileEvent* children = nullptr;
  uint32_t child_count = 0;
};
struct ProfileRecord {
  uint32_t version = 1;
  uint64_t start = 0, stop = 0, start_memory = 0, stop_memory = 0;
  uint32_t method = 0, visibility = 0;
  const char* graph = nullptr;
  const ProfileEvent* events = nullptr;
  uint32_t event_count = 0;
};
static_assert(sizeof(ProfileFile) == 24 && sizeof(ProfileHeader) == 32 && sizeof(ProfileEvent) == 80 &&
              offsetof(ProfileEvent, children) == 64 && sizeof(ProfileRecord) == 72 &&
              offsetof(ProfileRecord, method) == 40 && offsetof(ProfileRecord, events) == 56);

constexpr uint32_t kHtpContextRecord = 7;
// System API 1.12 is QAIRT 2.48.
constexpr uint32_t kDlcRecordsMinor = 12;

constexpr Slot<Handle*> kSystemContextCreate{0, "QnnSystemContext_create"};
constexpr Slot<Handle, const void*, uint64_t, const BinaryInfo**> kSystemContextGetMetadata{
    2, "QnnSystemContext_getMetadata"};
constexpr Slot<Handle> kSystemContextFree{3, "QnnSystemContext_free"};
constexpr Slot<Handle, const void*, uint64_t, Handle*> kDlcCreateFromBinary{9, "QnnSystemDlc_createFromBinary"};
constexpr Slot<Handle> kDlcFree{12, "QnnSystemDlc_free"};
constexpr Slot<ProfileFile, const ProfileHeader*, uint32_t, Handle*> kProfileFileCreate{
    13, "QnnSystemProfile_createSerializationTarget", 7};
constexpr Slot<Handle, const ProfileRecord* const*, uint32_t> kProfileFileWrite{
    14, "QnnSystemProfile_serializeEventData", 7};
constexpr Slot<Handle> kProfileFileFree{15, "QnnSystemProfile_freeSerializationTarget", 7};
constexpr Slot<Handle, uint32_t, uint8_t, Handle**, uint32_t*> kDlcGetRecords{17, "QnnSystemDlc_getRecordsByType",
                                                                              kDlcRecordsMinor};
constexpr Slot<Handle, const std::byte**, uint64_t*> kDlcMapRecord{19, "QnnSystemDlc_readRecordDataMemoryMapped",
                                                                   kDlcRecordsMinor};
constexpr Slot<Handle, uint64_t*> kDlcGetBinarySize{24, "QnnSystemDlc_getBinarySize", kDlcRecordsMinor};
constexpr Slot<Handle, void*, uint64_t, uint64_t*> kDlcGetBinary{25, "QnnSystemDlc_getBinary", kDlcRecordsMinor};
constexpr Slot<Handle, const char*, Handle*> kDlcCreate{26, "QnnSystemDlc_createWithDestinationDir", kDlcRecordsMinor};

}  // namespace hexglass::qnn::api
