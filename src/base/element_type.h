#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/half.h"

namespace hexglass {

// Numbered as in ONNX. Any other ONNX type keeps its number and has no size.
enum class ElementType : int {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  // Only inside a program; see rewrite/narrow_floats.cc.
  bfloat16 = 16,
  uint4 = 21,
  int4 = 22,
};

constexpr double kLargestHalf = 65504;
constexpr double kSmallestHalf = 0x1p-24;

std::string_view format_as(ElementType type);

// In bytes; 0 for a type whose elements we cannot read.
size_t element_size(ElementType type);

constexpr bool is_float(ElementType type) {
  return type == ElementType::float16 || type == ElementType::bfloat16 || type == ElementType::float32 ||
         type == ElementType::float64;
}

// Constants of these types are held one element to a byte, as uint8 and int8.
constexpr bool is_4_bit(ElementType type) { return type == ElementType::uint4 || type == ElementType::int4; }

// The integer types with values that int32 lacks.
constexpr bool is_wide_integer(ElementType type) {
  return type == ElementType::int64 || type == ElementType::uint64 || type == ElementType::uint32;
}

constexpr bool fits_int32(int64_t number) { return number >= INT32_MIN && number <= INT32_MAX; }

}  // namespace hexglass
