// A Piece's nodes as a model of their own, for a child session of the host.
#pragma once

#include "runtime/piece.h"

namespace hexglass {

struct ChildModel {
  struct Input {
    std::string name;
    // Among the Piece's ports.
    size_t position;
    // A negative extent is open.
    TensorType declared;
  };

  // Serialised. It declares the borrowed weights as inputs, and the host makes initialisers of them without a copy.
  std::string onnx;
  Weights borrowed;
  // Those that a run feeds.
  std::vector<Input> inputs;
  std::vector<std::string> output_names;
  std::vector<size_t> output_positions;
  // Whether the shapes that the host infers for the outputs hold for every run.
  bool has_sure_shapes = false;
  // The host is to run the nodes just as they are, and to copy no weight for speed's sake.
  bool is_plain = false;
  // Only of a plain one.
  bool multiplies_bytes = false;
  int threads = 1;
  // In place of `onnx`: a whole model, which may leave some of the inputs unread.
  std::string_view precompiled;
};

// If `is_fixed`, the model is for the signature's shapes and sizes alone, and otherwise for any of the same ranks.
ChildModel child_model(const Region& region, const Ports& ports, const Signature& signature, const Weights& weights,
                       bool is_fixed);

// `onnx` has the names of the ports for its own inputs and outputs, and must last until the child is open.
ChildModel precompiled_child(std::string_view onnx, const Ports& ports);

}  // namespace hexglass
