#pragma once

#include "runtime/executor.h"

namespace hexglass {

// A tensor with memory of its own, or a view of the host's.
struct HeldTensor : Buffer<const void> {
  std::shared_ptr<const void> owner;

  static HeldTensor zeros(TensorType tensor, size_t bytes);
  static HeldTensor copy_of(const Buffer<const void>& buffer);
};

// A Piece's weights, by name. The host's own copies last as long as its session, but may go before the Piece does.
using Weights = std::map<std::string, HeldTensor>;

// A run that is not the host's: it keeps its own results.
class Sample final : public Call {
 public:
  // By position.
  using Inputs = std::map<size_t, HeldTensor>;

  Sample(Inputs inputs, std::vector<ElementType> output_types, bool is_from_host);

  Buffer<const void> input(size_t position) const override { return inputs_.at(position); }
  Buffer<void> output(size_t position, const Shape& shape) override;
  bool is_from_host() const override { return is_from_host_; }

  const HeldTensor& result(size_t position) const { return results_.at(position); }

 private:
  Inputs inputs_;
  std::vector<ElementType> output_types_;
  bool is_from_host_;
  std::map<size_t, HeldTensor> results_;
};

}  // namespace hexglass
