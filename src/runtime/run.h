#pragma once

#include "qnn/compiled_graph.h"
#include "runtime/reach.h"

namespace hexglass {

// A tensor in the caller's memory.
template <typename Data>
struct Buffer {
  TensorType tensor;
  Data* data;
  // As the host counts them, where it has given the buffer.
  size_t bytes = 0;
};

// For each of a graph's endpoints. Those of the inputs are there even if the run fails.
struct Reaches {
  std::vector<Reach> inputs, outputs;
};

// Runs `graph` straight on the caller's buffers, which are in the order of its endpoints. Checks what QNN does not.
qnn::Profiled run_graph(const Log& log, qnn::CompiledGraph& graph, const std::vector<Buffer<const void>>& inputs,
                        const std::vector<Buffer<void>>& outputs, qnn::ProfileLevel level = qnn::ProfileLevel::off,
                        Reaches* reaches = nullptr);

}  // namespace hexglass
