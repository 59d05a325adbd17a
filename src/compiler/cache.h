// Compilations that are kept between processes; docs/deployment.md describes the files.
#pragma once

#include "compiler/compilation.h"

namespace hexglass {

class CacheEntry {
 public:
  CacheEntry(CacheSettings settings, const Digest& key);

  const std::filesystem::path& path() const { return path_; }
  // A binary or a failure, without a graph; nothing if there is no entry. Throws if it is damaged.
  std::optional<Compilation> read() const;
  // Makes room by removing the entries that were used longest ago. A failure to write is only a warning.
  void write(const Log& log, const Compilation& compilation) const;

 private:
  CacheSettings settings_;
  std::filesystem::path path_;
};

}  // namespace hexglass
