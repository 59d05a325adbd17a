#include "base/element_type.h"

#include <array>

namespace hexglass {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size = 0;
};

TypeFacts facts_of(ElementType type) {
  static constexpr auto kFacts = std::to_array<TypeFacts>(
      {{"unknown type"},   {"float32", 4}, {"uint8", 1},       {"int8", 1},    {"uint16", 2},   {"int16", 2},
       {"int32", 4},       {"int64", 8},   {"string"},         {"bool", 1},    {"float16", 2},  {"float64", 8},
       {"uint32", 4},      {"uint64", 8},  {"complex64"},      {"complex128"}, {"bfloat16", 2}, {"float8e4m3fn"},
       {"float8e4m3fnuz"}, {"float8e5m2"}, {"float8e5m2fnuz"}, {"uint4"},      {"int4"},        {"float4e2m1"}});
  const auto index = static_cast<size_t>(type);
  return kFacts[index < kFacts.size() ? index : 0];
}

}  // namespace

std::string_view format_as(ElementType type) { return facts_of(type).name; }

size_t element_size(ElementType type) { return facts_of(type).size; }

}  // namespace hexglass
