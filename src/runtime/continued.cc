#include "runtime/continued.h"

#include <algorithm>
#include <cstring>

namespace hexglass {

void join_rows(const Continuation& how, const Buffer<const void>& past, const void* fresh,
               std::span<const int32_t> last_rows, const Buffer<void>& whole) {
  const Shape& shape = whole.tensor.shape;
  const int64_t blocks = element_count(shape, 0, how.axis), capacity = shape[how.axis];
  const int64_t old_rows = past.tensor.shape[how.axis];
  const int64_t row = element_count(shape, how.axis + 1, std::ssize(shape)) * element_size(whole.tensor.type);
  // From the last on, since the host may have given one buffer for both, and the blocks then move up within it.
  for (int64_t block = blocks - 1; block >= 0; --block) {
    int64_t held = old_rows;
    if (how.is_placed) {
      const int64_t last = last_rows[block * std::ssize(last_rows) / blocks];
      held = std::clamp<int64_t>(last + 1 - how.rows, 0, std::min(old_rows, capacity - how.rows));
    }
    std::byte* to = static_cast<std::byte*>(whole.data) + block * capacity * row;
    const std::byte* from = static_cast<const std::byte*>(past.data) + block * old_rows * row;
    if (to != from) std::memmove(to, from, held * row);
    std::memcpy(to + held * row, static_cast<const std::byte*>(fresh) + block * how.rows * row, how.rows * row);
    std::memset(to + (held + how.rows) * row, 0, (capacity - held - how.rows) * row);
  }
}

}  // namespace hexglass
