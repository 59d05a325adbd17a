#include "base/protobuf.h"

#include <bit>

namespace hexglass {
namespace {

enum WireType { kVarint = 0, kWithLength = 2, kFixed32 = 5 };

}  // namespace

void ProtoMessage::append_varint(uint64_t number) {
  for (; number >= 0x80; number >>= 7) encoded_ += static_cast<char>(number | 0x80);
  encoded_ += static_cast<char>(number);
}

ProtoMessage& ProtoMessage::integer(int field, int64_t number) {
  append_varint(field << 3 | kVarint);
  append_varint(number);
  return *this;
}

ProtoMessage& ProtoMessage::real(int field, float number) {
  append_varint(field << 3 | kFixed32);
  for (int shift = 0; shift < 32; shift += 8) encoded_ += static_cast<char>(std::bit_cast<uint32_t>(number) >> shift);
  return *this;
}

ProtoMessage& ProtoMessage::text(int field, std::string_view content) {
  append_varint(field << 3 | kWithLength);
  append_varint(content.size());
  encoded_ += content;
  return *this;
}

ProtoMessage& ProtoMessage::bytes(int field, std::span<const std::byte> content) {
  return text(field, {reinterpret_cast<const char*>(content.data()), content.size()});
}

}  // namespace hexglass
