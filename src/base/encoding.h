#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/element_type.h"

namespace hexglass {

// What the integers of a quantised tensor stand for: (stored - zero_point) * scale.
struct Encoding {
  // One pair for the tensor, one for each index of `axis`, or one for each block, by channel and then by block.
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  // The axis of the channels; -1 with one pair.
  int64_t axis = -1;
  // The extent of a block along each axis; empty without blocks.
  std::vector<int64_t> block;
  // Set where fewer bits count than the type has.
  int bits = 0;
  // With blocks, these take the place of `zero_points`, since they need not be whole.
  std::vector<float> block_zero_points;

  static Encoding of(double scale, int64_t zero_point) {
    return {{static_cast<float>(scale)}, {static_cast<int32_t>(zero_point)}};
  }
  double scale() const { return scales.at(0); }
  int64_t zero_point() const { return zero_points.at(0); }
  bool operator==(const Encoding&) const = default;
};

// "(0.5, 128)". Unequal encodings never print alike.
std::string format_as(const Encoding& encoding);

// The 8- and 16-bit integers, which HTP has only as quantised types.
constexpr bool is_small_integer(ElementType type) {
  return type == ElementType::uint8 || type == ElementType::int8 || type == ElementType::uint16 ||
         type == ElementType::int16;
}

struct IntegerRange {
  int64_t low, high;
};

// For integer types of up to 32 bits.
IntegerRange range_of(ElementType type);

}  // namespace hexglass
