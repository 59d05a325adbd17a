#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hexglass {

// A 128-bit hash: wide enough to stand for the content that it was made from.
using Digest = std::array<uint64_t, 2>;

Digest digest_of(std::span<const std::byte> bytes);

// 32 hexadecimal digits.
std::string hexadecimal(const Digest& digest);

inline Digest digest_of(std::string_view text) { return digest_of(std::as_bytes(std::span(text))); }

}  // namespace hexglass
