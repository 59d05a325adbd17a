#pragma once

#include "qnn/compiled_graph.h"

namespace hexglass {

struct CacheSettings {
  // Empty for no cache.
  std::filesystem::path folder;
  uint64_t most_bytes = uint64_t{4096} << 20;
};

struct CompilerSettings {
  qnn::GraphOptions graph;
  qnn::ContextOptions context;
  CacheSettings cache;
  // Each graph is saved and loaded again before it runs.
  bool reloads = false;
  // The binaries go into a precompiled model.
  bool exports = false;
};

}  // namespace hexglass
