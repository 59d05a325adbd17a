// The cures of one Piece, as an entry of the cache.
#pragma once

#include "compiler/cache.h"
#include "options/options.h"

namespace hexglass {

class CureFile {
 public:
  // An entry that is damaged, or of another version, counts as none.
  CureFile(const Options& options, const qnn::Backend& backend, const Region& region, const Weights& weights);

  const std::vector<RepairRecord>& repairs() const { return repairs_; }
  void add(const Log& log, const RepairRecord& repair);

 private:
  CacheEntry entry_;
  std::vector<RepairRecord> repairs_;
};

}  // namespace hexglass
