// ONNX Runtime takes a provider's profile events from API 25 on. The plugin is built against API 24, so what it needs
// of that is declared here, and used only where the host has it.
#pragma once

#include "plugin/host.h"
#include "runtime/profiler.h"

namespace hexglass {

constexpr uint32_t kApiWithProfilers = 25;

class HostProfiler;

struct ProviderCallbacks : OrtEp {
  void* sync = nullptr;
  OrtStatus* (*create_profiler)(OrtEp* provider, HostProfiler** profiler) noexcept = nullptr;
};

// It is ONNX Runtime's to release.
HostProfiler* new_host_profiler(std::shared_ptr<Profiler> source);

}  // namespace hexglass
