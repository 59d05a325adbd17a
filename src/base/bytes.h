#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace hexglass {

// Bytes, and whatever keeps them alive.
struct Bytes {
  std::span<const std::byte> view;
  std::shared_ptr<const void> owner;

  static Bytes of(std::string content) {
    const auto kept = std::make_shared<const std::string>(std::move(content));
    return {std::as_bytes(std::span(*kept)), kept};
  }
  std::string_view text() const { return {reinterpret_cast<const char*>(view.data()), view.size()}; }
};

}  // namespace hexglass
