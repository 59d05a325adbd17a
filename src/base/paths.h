// Our text is UTF-8. On Windows, path::string() and path(std::string) would take it for the user's code page.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hexglass {

inline std::string text_of(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

inline std::filesystem::path path_of(std::string_view text) { return std::u8string(text.begin(), text.end()); }

}  // namespace hexglass
