#pragma once

#include <mutex>

#include "program/program.h"
#include "qnn/chips.h"
#include "qnn/configs.h"
#include "qnn/system.h"

namespace hexglass::qnn {

// A library of custom ops.
struct OpPackage {
  std::string op_type, path, entry, target;
};

struct BackendOptions {
  // With none, the machine's own, or the default one on the simulator.
  std::optional<Chip> chip;
  uint32_t device_id = 0;
  std::vector<OpPackage> op_packages;
  // Where the system library is, if not beside the backend.
  std::vector<std::filesystem::path> library_folders;
};

// QNN's log, backend and device handles for one chip.
class Backend {
 public:
  Backend(const Log& log, Library library, BackendOptions options);

  // Another backend with the same options, except for these.
  std::shared_ptr<const Backend> for_chip(const Log& log, const Chip& chip) const;
  std::shared_ptr<const Backend> of_library(const Log& log, Library library) const;

  const BackendOptions& options() const { return options_; }
  // Loaded on first use.
  const System& system() const;
  // For each op type of the packages, the type of such an Op in a program.
  const std::map<std::string, std::string>& package_ops() const { return package_ops_; }
  const Library& library() const { return library_; }
  const Chip& chip() const { return chip_; }
  const std::string& build_id() const { return build_id_; }
  api::Handle handle() const { return handles_->backend.get(); }
  api::Handle device() const { return device_->get(); }
  // Holds what the library may still write to, until its handle is freed.
  void keep(std::shared_ptr<void> memory) const;

 private:
  friend class BackendValidator;
  // The NPU of the option device_id. Null if the simulator does not list it.
  std::shared_ptr<const api::HardwareDevice> chosen_hardware(const Log& log) const;
  Chip own_chip(const Log& log) const;
  std::vector<api::HtpDeviceConfig> chip_configs() const;
  // Hold the device mutex.
  std::shared_ptr<const Owned> create_device(const Log& log) const;
  void register_packages(const Log& log);

  // In the order of creation; QNN needs them freed in reverse.
  struct Handles {
    std::mutex kept_mutex;
    std::vector<std::shared_ptr<void>> kept;
    Owned log, backend;
  };

  const BackendUse use_;
  Library library_;
  BackendOptions options_;
  mutable std::once_flag has_system_;
  mutable std::optional<System> system_;
  std::map<std::string, std::string> package_ops_;
  Chip chip_{};
  std::string build_id_;
  const std::shared_ptr<Handles> handles_ = std::make_shared<Handles>();
  std::shared_ptr<const Owned> device_;
};

// Says whether a chip takes an op.
class Validator {
 public:
  virtual ~Validator() = default;

  virtual const Chip& chip() const = 0;
  // Nothing if the op is accepted; else the backend's reasons, of which there may be none.
  virtual std::optional<std::vector<std::string>> objection(const Program& program, const Op& op) const = 0;
};

// Asks the backend. The process-wide lock is held only for each single question.
class BackendValidator final : public Validator {
 public:
  BackendValidator(const Log& log, const Backend& backend) : log_(log), backend_(backend) {}

  const Chip& chip() const override { return backend_.chip(); }
  std::optional<std::vector<std::string>> objection(const Program& program, const Op& op) const override;

 private:
  Library::Reply ask(const api::OpConfig& op) const;

  const Log& log_;
  const Backend& backend_;
  // Null unless another chip's device was the newest.
  mutable std::shared_ptr<const Owned> device_;
};

}  // namespace hexglass::qnn
