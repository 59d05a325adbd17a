// Finds Qualcomm's libraries and starts them, with errors that name the option behind each.
#pragma once

#include "options/options.h"

namespace hexglass {

// What the sessions of one registration of the plugin have in common.
struct Registration {
  std::string name;
  // The site-packages folders in which Qualcomm's wheel may lie.
  std::vector<std::filesystem::path> package_folders;
  // Null where the machine has none.
  std::shared_ptr<qnn::SharedMemory> shared_memory;
  Sharing sharing;
};

// A running backend, and the options as they are resolved for it. They do not change after that.
struct Startup {
  std::shared_ptr<const qnn::Backend> backend;
  Options options;
};

Startup start_up(const Log& log, Options requested, Registration& registration);

}  // namespace hexglass
