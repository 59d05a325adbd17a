#pragma once

#include "runtime/findings.h"
#include "runtime/run.h"

namespace hexglass {

// The names of a Piece's inputs and outputs, in the host's order.
struct Ports {
  std::vector<std::string> inputs, outputs;
};

// Where each of `names` is among `ports`.
std::vector<size_t> positions_among(const std::vector<std::string>& ports, const std::vector<std::string>& names);

// The tensors of one run of a Piece, by their positions among its Ports.
class Call {
 public:
  virtual ~Call() = default;

  virtual Buffer<const void> input(size_t position) const = 0;
  // Asked again for the same shape, it gives the same buffer.
  virtual Buffer<void> output(size_t position, const Shape& shape) = 0;
  // False for a repair's trial, which has nothing to do with the runs that the application has under way.
  virtual bool is_from_host() const { return true; }
  // How many threads the host's session computes on. It takes some milliseconds to find out.
  virtual int threads() const { return 1; }
};

// One way to answer a Piece's runs: the NPU, the CPU, or a sequence of both. Threads may run it at the same time.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual Findings run(const Log& log, Call& call) = 0;
};

// For a session that only writes files.
class RefusingExecutor final : public Executor {
 public:
  explicit RefusingExecutor(std::string sentence) : sentence_(std::move(sentence)) {}

  Findings run(const Log& /*log*/, Call& /*call*/) override { fail(ErrorCause::option, "{}", sentence_); }

 private:
  std::string sentence_;
};

}  // namespace hexglass
