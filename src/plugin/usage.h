#pragma once

#include <atomic>
#include <cstdint>

namespace hexglass {

// ONNX Runtime's Python binding keeps the name QNNExecutionProvider for a provider of its own. A session that lists it
// runs on the CPU, and the plugin hears nothing. All that shows is a registration that no session has followed.
struct Usage {
  std::atomic<bool> has_reserved_name = false, has_served_a_session = false;
  // It decides which error codes exist.
  std::atomic<uint32_t> host_api_version = 0;
};

inline Usage& usage() {
  static Usage of_process;
  return of_process;
}

}  // namespace hexglass
