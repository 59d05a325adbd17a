#include "qnn/recorders.h"

#include "base/paths.h"
#include "qnn/search.h"

namespace hexglass::qnn {

Library library_of_kind(const std::filesystem::path& path, const std::vector<std::filesystem::path>& folders,
                        api::BackendId id, const char* option) try {
  Library library(find_library(path, folders));
  if (library.id() != id) fail("it is the backend {}", library.provider().name);
  return library;
} catch (const Error& error) {
  fail(ErrorCause::library, "The option '{}' needs '{}', which cannot be used: {}.", option, text_of(path),
       error.what());
}

std::shared_ptr<const Backend> start_recorder(const Log& log, const Backend& main, const std::filesystem::path& path,
                                              api::BackendId id, const char* option) {
  return main.of_library(log, library_of_kind(path, main.options().library_folders, id, option));
}

}  // namespace hexglass::qnn
