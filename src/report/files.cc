#include "report/files.h"

#include "qnn/messages.h"

namespace hexglass {

void honour(const char* option, const std::function<void()>& write) try {
  write();
} catch (const qnn::BackendError& error) {
  throw qnn::BackendError(fmt::format("The option '{}' cannot be honoured: {}", option, error.what()), error.lines(),
                          {.cause = ErrorCause::file});
} catch (const std::runtime_error& error) {
  fail(ErrorCause::file, "The option '{}' cannot be honoured: {}.", option, error.what());
}

Purpose beginning_with(std::string noun, std::string_view start) {
  return {std::move(noun), [start](const std::filesystem::path& path) { return file_begins_with(path, start); }};
}

}  // namespace hexglass
