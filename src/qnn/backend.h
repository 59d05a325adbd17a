#pragma once

#include <mutex>

#include "program/program.h"
#include "qnn/chips.h"
#include "qnn/library.h"

namespace hexglass::qnn {

// QNN's log, backend and device handles for one chip.
class Backend {
 public:
  // With no chip, takes the machine's own, or the default one on the simulator.
  Backend(const Log& log, Library library, std::optional<Chip> chip);

  const Library& library() const { return library_; }
  const Chip& chip() const { return chip_; }
  const std::string& build_id() const { return build_id_; }
  api::Handle handle() const { return backend_.get(); }
  api::Handle device() const { return device_.get(); }

 private:
  friend class Validator;
  Chip own_chip(const Log& log) const;
  Owned create_device(const Log& log) const;

  Library library_;
  Chip chip_{};
  std::string build_id_;
  // In the order of creation; QNN needs them freed in reverse.
  Owned log_;
  Owned backend_;
  Owned device_;
};

// Asks the backend whether it takes an op. Other sessions cannot start or validate while one of these lives.
class Validator {
 public:
  Validator(const Log& log, const Backend& backend);

  const Chip& chip() const { return backend_.chip(); }
  // Nothing if the op is accepted; else the backend's reasons, of which there may be none.
  std::optional<std::vector<std::string>> objection(const Program& program, const Op& op) const;

 private:
  const Log& log_;
  const Backend& backend_;
  std::lock_guard<std::mutex> lock_;
  Owned newest_device_;
};

}  // namespace hexglass::qnn
