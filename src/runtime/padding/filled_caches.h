#pragma once

#include "graph/kv_caches.h"
#include "runtime/sample.h"

namespace hexglass {

// KvCaches, by their positions among a Piece's ports.
struct CachePorts {
  static std::optional<CachePorts> of(const Region& region, const Ports& ports);

  size_t mask;
  std::vector<size_t> pasts, presents;
  std::optional<int64_t> fixed_length;
};

// A run whose caches end where its mask does, so that a token costs what they hold and not what they could hold.
class FilledCaches final : public Call {
 public:
  // Whether the run's caches have rows to spare.
  static bool suits(const CachePorts& ports, const Call& call);

  FilledCaches(const CachePorts& ports, Call& call);

  Buffer<const void> input(size_t position) const override;
  Buffer<void> output(size_t position, const Shape& shape) override;
  int threads() const override { return call_.threads(); }

  // Gives the host its presents. One that shares its past's memory keeps the spare rows, and any other gets zeros.
  void write_back();

 private:
  const CachePorts& ports_;
  Call& call_;
  Sample::Inputs pasts_, presents_;
};

}  // namespace hexglass
