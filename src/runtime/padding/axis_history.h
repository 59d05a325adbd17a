#pragma once

#include "runtime/padding/filled_caches.h"
#include "runtime/padding/way.h"

namespace hexglass {

// Learns from a region's runs which of its open axes vary, and which go together. Names of dimensions are no guide,
// since models give one name to unrelated axes, and several to one.
class AxisHistory {
 public:
  AxisHistory(const Region& region, const Ports& ports);

  bool is_empty() const { return first_.empty(); }
  bool has_ranks_of(const InputShapes& shapes) const;
  // These two take runs with the ranks of the first.
  bool would_regroup(const InputShapes& shapes) const;
  void note(const InputShapes& shapes);

  // The groups that are worth padding, with no fit yet: those that have varied, and batches. Each Way has other groups
  // for a decoder's, and the likeliest comes first.
  std::vector<Way> candidates(const InputShapes& latest, const std::optional<CachePorts>& caches) const;

 private:
  struct OpenAxis {
    InputAxis at;
    // Shared by the axes that have been equal in every run.
    size_t kin = 0;
    bool has_varied = false;
  };

  std::vector<AxisGroup> groups() const;
  std::optional<Way> in_place_decoder(const InputShapes& latest, const CachePorts& caches) const;

  std::map<size_t, GraphValue> declared_;
  InputShapes first_;
  std::vector<OpenAxis> axes_;
};

}  // namespace hexglass
