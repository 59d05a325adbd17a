#pragma once

#include <set>

#include "qnn/context.h"

namespace hexglass {

// What the sessions of one registration of the plugin share. Hold `mutex` to use it.
struct Sharing {
  // Models that are being written into one binary.
  struct Group {
    std::shared_ptr<qnn::Context> context;
    std::string file_name;
    std::set<std::string> graph_names;
    std::vector<std::filesystem::path> models;
  };

  std::mutex mutex;
  std::optional<Group> open_group;
  // By the file's path, its time and the chip.
  std::map<std::string, std::weak_ptr<qnn::Context>> loaded;
  // By the library's path and the chip.
  std::map<std::string, std::weak_ptr<const qnn::Backend>> backends;
};

}  // namespace hexglass
