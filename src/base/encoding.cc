#include "base/encoding.h"

#include "base/digest.h"
#include "base/error.h"

namespace hexglass {

std::string format_as(const Encoding& encoding) {
  const std::string bits = encoding.bits != 0 ? fmt::format(", {} bits", encoding.bits) : "";
  if (encoding.axis < 0) return fmt::format("({}, {}{})", encoding.scales.at(0), encoding.zero_point(), bits);
  const std::span<const std::byte> zero_points = encoding.block.empty()
                                                     ? std::as_bytes(std::span(encoding.zero_points))
                                                     : std::as_bytes(std::span(encoding.block_zero_points));
  const uint64_t pairs = digest_of(std::as_bytes(std::span(encoding.scales)))[0] ^ digest_of(zero_points)[1];
  const std::string blocks = encoding.block.empty() ? "" : fmt::format(" in blocks of {}", encoding.block);
  return fmt::format("(axis {}{}{}, #{:x})", encoding.axis, blocks, bits, pairs);
}

IntegerRange range_of(ElementType type) {
  switch (type) {
    case ElementType::uint4: return {0, 15};
    case ElementType::int4: return {-8, 7};
    case ElementType::uint8: return {0, UINT8_MAX};
    case ElementType::int8: return {INT8_MIN, INT8_MAX};
    case ElementType::uint16: return {0, UINT16_MAX};
    case ElementType::int16: return {INT16_MIN, INT16_MAX};
    case ElementType::uint32: return {0, UINT32_MAX};
    case ElementType::int32: return {INT32_MIN, INT32_MAX};
    default: refuse("it quantises to {}, which HTP does not have", type);
  }
}

}  // namespace hexglass
