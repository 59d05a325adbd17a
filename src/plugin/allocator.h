#pragma once

#include "plugin/host.h"
#include "qnn/shared_memory.h"

namespace hexglass {

// Gives applications memory that the NPU reads in place.
class SharedAllocator : public OrtAllocator {
 public:
  static Ort::MemoryInfo describe();
  explicit SharedAllocator(std::shared_ptr<qnn::SharedMemory> memory);

 private:
  std::shared_ptr<qnn::SharedMemory> memory_;
  Ort::MemoryInfo description_ = describe();
};

}  // namespace hexglass
