// The settings that QNN's create functions take. See api.h for why they are declared here.
#pragma once

#include <deque>
#include <vector>

#include "qnn/api.h"

namespace hexglass::qnn {
namespace api {

// Option 0 points to a struct of the backend's own.
struct Config {
  uint32_t option = 0;
  union {
    const void* custom = nullptr;
    uint32_t number;
  };
};
static_assert(sizeof(Config) == 16 && offsetof(Config, custom) == 8);
constexpr uint32_t kContextPriority = 1;
constexpr uint32_t kDevicePlatform = 1;
constexpr uint32_t kProfileOpTrace = 2;

// Option 0 takes a SoC number, and option 1 a device's id and generation. They began at offset 4 until HTP API 5.47
// moved them to offset 8.
struct HtpDeviceConfig {
  uint32_t option = 0;
  uint32_t numbers[3] = {};
};
static_assert(sizeof(HtpDeviceConfig) == 16 && offsetof(HtpDeviceConfig, numbers) == 4);

struct HtpContextConfig {
  enum Option : uint32_t {
    weight_sharing = 1,
    spill_fill_group = 2,
    share_resources = 5,
    prepare_only = 7,
    sharing_kind = 10,
    extended_udma = 11,
    reused_io_limit_mb = 17,
    graph_splitting = 22,
    splitting_threads = 26,
  } option;
  // A number, a flag or a handle.
  uint64_t value = 1;
  uint64_t group_bytes = 0;
};
static_assert(sizeof(HtpContextConfig) == 24 && offsetof(HtpContextConfig, value) == 8 &&
              offsetof(HtpContextConfig, group_bytes) == 16);

struct HtpGraphConfig {
  enum Option : uint32_t {
    optimization = 1,
    precision = 2,
    vtcm_mb = 3,
    finalize_setting = 7,
    cores = 8,
    monolithic_lstm = 17,
    clamp_fp16_overflow = 20,
  } option;
  struct Numbers {
    uint32_t number;
    float amount;
  };
  union {
    Numbers numbers{1, 0};
    const char* key;
  };
  Scalar value{};
  uint64_t unused[3] = {};
};
static_assert(sizeof(HtpGraphConfig) == 56 && offsetof(HtpGraphConfig, numbers) == 8 &&
              offsetof(HtpGraphConfig::Numbers, amount) == 4 && offsetof(HtpGraphConfig, value) == 16);
constexpr uint32_t kOptimizationEffort = 3;
constexpr uint32_t kPrecisionFloat16 = 1;

struct IrGraphConfig {
  uint32_t option = 1;
  alignas(8) uint32_t format = 1;
  const char* path = nullptr;
};
static_assert(sizeof(IrGraphConfig) == 24 && offsetof(IrGraphConfig, format) == 8 &&
              offsetof(IrGraphConfig, path) == 16);

}  // namespace api

// A list of configs: `generic` ones, then one that points to each of the backend's own structs.
template <typename Custom>
class Configs {
 public:
  explicit Configs(std::vector<Custom> customs, const std::vector<api::Config>& generic = {})
      : customs_(std::move(customs)), configs_(generic.begin(), generic.end()) {
    for (const Custom& custom : customs_) configs_.push_back({.custom = &custom});
    for (const api::Config& config : configs_) pointers_.push_back(&config);
    pointers_.push_back(nullptr);
  }
  Configs(const Configs&) = delete;
  Configs& operator=(const Configs&) = delete;

  api::ConfigList list() const { return configs_.empty() ? nullptr : pointers_.data(); }

 private:
  std::vector<Custom> customs_;
  std::deque<api::Config> configs_;
  std::vector<const api::Config*> pointers_;
};

}  // namespace hexglass::qnn
