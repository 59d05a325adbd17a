#pragma once

#include "plugin/host.h"
#include "runtime/piece.h"

namespace hexglass {

// Turns the failure of a run into its status.
using RunFailed = std::function<OrtStatus*(const std::exception_ptr&)>;

// What ONNX Runtime runs in place of a Piece's nodes.
class Kernel : public OrtNodeComputeInfo {
 public:
  // `log` is the session's, and is used only during runs.
  Kernel(Log log, std::shared_ptr<Piece> piece, RunFailed on_failure);

 private:
  const Log log_;
  const std::shared_ptr<Piece> piece_;
  const RunFailed on_failure_;
};

}  // namespace hexglass
